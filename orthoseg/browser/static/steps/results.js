// Step 5: the report, and the layers to download.

import { latest } from "../api.js";
import { $, counted, element } from "../dom.js";
import { runJob } from "../jobs.js";
import { on } from "../state.js";
import { isOpen } from "../steps.js";

const FILES = [
  ["plots.csv", "Plot table", "Excel, R"],
  ["groups.csv", "Group means", "Excel, R"],
  ["missing_plants.csv", "Missing plants", "Excel, R"],
  ["weak_plants.csv", "Weak plants", "Excel, R"],
  ["survey.gpkg", "All layers", "QGIS"],
];
// Each is written when it is first asked for.
const EXPORTS = [
  ["xlsx", "download/results.xlsx", "Workbook", "Excel"],
  ["gpx", "download/waypoints.gpx", "Waypoints", "a GPS or phone"],
  ["csv", "export/csv", "Plant tables", "Excel, R"],
  ["shp", "export/shp", "Shapefiles", "ArcGIS"],
  ["kml", "export/kml", "KML", "Google Earth"],
  ["geojson", "export/geojson", "GeoJSON", "web maps"],
];
const TO_VISIT = ["missing_plants.csv", "weak_plants.csv"];
const getResults = latest();

const download = (href) => element("a", { href, download: "" }).click();
const update = (body) => runJob("analyze", body);

function row(title, use, onclick) {
  return element(
    "button",
    { onclick },
    title,
    element("span", { className: "soft" }, `for ${use}`),
  );
}

async function draw() {
  const results = await getResults("results");
  $("#results-old").hidden = results.up_to_date;
  $("#results-new").hidden = !results.up_to_date;
  $("#folder").textContent = results.folder;
  const files = FILES.filter(([name]) => results.files.includes(name)).map(([name, ...texts]) =>
    row(...texts, () => download(`download/${name}`)),
  );
  const hasWaypoints = TO_VISIT.some((name) => results.files.includes(name));
  const offered = EXPORTS.filter(([format]) => format !== "gpx" || hasWaypoints);
  const exports = offered.map(([format, path, ...texts]) =>
    row(...texts, async () => {
      const isThere =
        results.exported.includes(format) || (await update({ export: format })).status === "done";
      if (isThere) download(path);
    }),
  );
  $("#downloads").replaceChildren(...files, ...exports);
  $("#warnings").hidden = !results.warnings.length;
  $("#warnings summary").textContent = `${counted(results.warnings.length, "note")} on this survey`;
  $("#warnings ul").replaceChildren(...results.warnings.map((text) => element("li", {}, text)));
  return results;
}

$("#update").onclick = () => update();
on("step", async (name) => name === "results" && !(await draw()).up_to_date && update());
on("changed", () => isOpen("results") && draw());
on("finished", () => isOpen("results") && draw());
