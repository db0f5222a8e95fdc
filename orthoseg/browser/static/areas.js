// The boundary, the plots, checked ground, and the patch in hand.

import { latest } from "./api.js";
import { $, element } from "./dom.js";
import { frame, map, showBounds, tiles, toMap, toRings } from "./map.js";
import { toast } from "./messages.js";
import { areLoaded, showCentres, showOutlines } from "./plants.js";
import { emit, on } from "./state.js";

const ON_TOP = {
  pane: "areas",
  renderer: L.svg({ pane: "areas", padding: 1 }),
  interactive: false,
};
const LINE = { ...ON_TOP, color: "#fff", weight: 1.5, fill: false };
const PLOT = { ...LINE, className: "plot-line" };
const PATCH_MARGIN = 0.08;
const MOST_NAMES = 300;
const [stored, plotLines, plotNames, spotlight] = [1, 2, 3, 4].map(() => L.layerGroup().addTo(map));
const getAreas = latest();
export const areas = { boundary: null, plots: [], checked: [] };
let plotsShown = [];
let focus = null;

/** With none given, the survey's own. */
export function showPlots(plots = areas.plots) {
  plotsShown = plots;
  plotLines.clearLayers().addLayer(
    L.polygon(
      plots.map(({ rings }) => toRings(rings)),
      PLOT,
    ),
  );
  namePlots();
}

function namePlots() {
  plotNames.clearLayers();
  const inView = plotsShown.filter(({ middle }) => map.getBounds().contains(toMap(middle)));
  for (const { name, middle } of inView.length > MOST_NAMES ? [] : inView) {
    const icon = L.divIcon({
      html: element("span", {}, name),
      className: "plot-name",
      iconSize: [60, 20],
    });
    plotNames.addLayer(L.marker(toMap(middle), { icon, interactive: false, keyboard: false }));
  }
}

/** Darken all that lies outside some rings. */
function shade(rings, fillOpacity) {
  const [left, bottom, right, top] = frame.bounds;
  const far = L.latLngBounds([bottom, left], [top, right]).pad(0.02);
  const around = [far.getSouthWest(), far.getNorthWest(), far.getNorthEast(), far.getSouthEast()];
  const look = { ...ON_TOP, stroke: false, fillColor: "#23272b", fillOpacity };
  return L.polygon([around, ...toRings(rings)], look);
}

export async function loadAreas() {
  const isShowingOwn = plotsShown === areas.plots || !plotsShown.length;
  Object.assign(areas, await getAreas("areas"));
  stored.clearLayers();
  if (areas.boundary) {
    stored.addLayer(shade(areas.boundary, 0.55));
    stored.addLayer(L.polygon(toRings(areas.boundary), { ...LINE, weight: 2, dashArray: "8 6" }));
  }
  stored.addLayer(L.polygon(areas.checked.map(toRings), { ...LINE, color: "#5fffc0", weight: 2 }));
  $("#legend-checked").hidden = !areas.checked.length;
  if (isShowingOwn) showPlots();
  emit("areas");
}

/** Go to a patch and dim its surroundings, or with none, stop doing so. */
export function focusOn(rings) {
  spotlight.clearLayers();
  focus = rings && L.latLngBounds(toRings(rings).flat());
  showCentres(rings);
  // The plots' lines would be taken for the patch's, and rings on empty sites would sway a count.
  $("#map").classList.toggle("focused", Boolean(rings));
  if (!rings) return;
  const edge = L.polygon(toRings(rings), { ...LINE, weight: 2.5 });
  spotlight.addLayer(shade(rings, 0.45)).addLayer(edge);
  showOutlines(true);
  showBounds(focus, PATCH_MARGIN);
}

/** Nobody can vouch for a patch that they have not seen. One that is out of sight comes back. */
export function canBeSeen() {
  if (frame.missing) toast(frame.missing);
  if (!map.getBounds().intersects(focus)) showBounds(focus, PATCH_MARGIN);
  return !frame.missing && $("#map").ariaBusy === "false";
}

const showBusy = () => ($("#map").ariaBusy = !areLoaded() || Boolean(tiles.isLoading()));
map.on("moveend", showBusy);
tiles.on("loading load", showBusy);
on("drawn", showBusy);
on("replaced", showBusy);

map.on("moveend", namePlots);
on("replaced", loadAreas);
on("reverted", loadAreas);
