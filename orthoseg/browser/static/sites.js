// Rings on the empty planting sites, as the last update of the results found them.

import { latest } from "./api.js";
import { $, counted } from "./dom.js";
import { map, toMap, windowOf } from "./map.js";
import { on } from "./state.js";

const REACH_PX = 14;
const LOOK = {
  pane: "plants",
  renderer: L.svg({ pane: "plants" }),
  interactive: false,
  className: "site",
  color: "#ff3b30",
  weight: 2,
  fill: false,
};
const rings = L.layerGroup().addTo(map);
const getSites = latest();
let sites = [];

/** The nearest within reach of the pointer, as [x, y]. */
export function siteAt(at) {
  const reach = (site) => map.project(toMap(site)).distanceTo(map.project(at));
  return sites.filter((site) => reach(site) <= REACH_PX).sort((a, b) => reach(a) - reach(b))[0];
}

async function load() {
  const found = await getSites("sites", windowOf(map.getBounds(), map.getSize()));
  const radius = found.sites.length > 300 ? 3 : 8;
  sites = found.sites;
  rings.clearLayers();
  for (const site of sites) rings.addLayer(L.circleMarker(toMap(site), { ...LOOK, radius }));
  $("#legend-sites").hidden = $("[data-tool=site]").hidden = !found.count;
  $("#legend-sites span").textContent = counted(found.count, "empty site");
}

map.on("moveend", load);
on("replaced", load);
on("reverted", load);
on("dismissed", load);
