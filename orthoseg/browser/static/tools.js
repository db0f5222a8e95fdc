// What a click on the map does, and the hint that says so.

import { CLASS_KEYS, chooseClass, chosenClass, classOfKey, classes } from "./classes.js";
import { $, all, press } from "./dom.js";
import { edit } from "./edits.js";
import { bind, bindButton } from "./keys.js";
import { fromMap, map } from "./map.js";
import { toast } from "./messages.js";
import { closeZoom, highlight, isFar, plantAt, showOutlines } from "./plants.js";
import { siteAt } from "./sites.js";
import { Sketch, activeSketch } from "./sketch.js";
import { emit, on } from "./state.js";

const [REMOVING, PICKING] = ["#ff3b30", "#ffffff"];
const NOT_COUNTED = {
  "other plant": "It is unlike the field's other plants",
  refined: "Refining set it aside, or split it",
  score: "The model is not sure enough",
  size: "It is under the least size",
  rows: "It is not in a row",
  class: "Its class is left out. A number key changes it",
  boundary: "It is outside the boundary",
  "off the mosaic": "It is off the mosaic",
};
const LASTING = ["class", "boundary", "off the mosaic"];
const reason = (plant) => NOT_COUNTED[plant.excluded_by] ?? "It was set aside";
/** A click cannot overrule this. */
const staysOut = (plant) => LASTING.includes(plant.excluded_by);
const isRemovable = (plant) => plant.counted || !plant.rings.length;

let tool;
let hovered = null;
let picked = null;
let pointer = null;

const TOOLS = {
  correct: {
    key: "a",
    hint(plant) {
      const as = classes.length > 1 ? ` as ${chosenClass()}` : "";
      if (!plant) return `Click a missed plant to add it${as}, or a wrong one to remove it`;
      if (isRemovable(plant)) return `Click to remove this ${plant.class}`;
      return `Not counted. ${reason(plant)}${staysOut(plant) ? "" : ". Click to count it"}`;
    },
    click(at, plant) {
      if (!plant) edit("add", [], { corners: [at], plant_class: chosenClass() });
      else if (isRemovable(plant)) edit("remove", [plant]);
      else if (staysOut(plant)) toast(`${reason(plant)}.`);
      else edit("count", [plant]);
    },
  },
  class: {
    key: "c",
    hint: () => `Click plants to make them ${chosenClass()}. Choose the class at the bottom left`,
    click: (at, plant) => plant && edit("reclassify", [plant], { plant_class: chosenClass() }),
  },
  split: {
    key: "s",
    hint: () => "Click the outline that holds two plants",
    click(at, plant) {
      if (!plant) return;
      if (!plant.rings.length)
        return toast("That is only a point. Add the second plant with a click.");
      pick(plant);
      const hint = "Now draw the cut between them: click where it starts, and where it ends";
      sketch({ hint, most: 2 }, (corners) => edit("split", [plant], { corners }));
    },
  },
  merge: {
    key: "m",
    hint: () => (picked ? "Now click its other part" : "Click one part of the plant"),
    click(at, plant) {
      if (!picked || !plant || plant.id === picked.id) return pick(picked ? null : plant);
      edit("merge", [picked, plant]);
      useTool("correct");
    },
  },
  site: {
    key: "e",
    hint: () => "Click a red ring where no plant was meant to grow, to take it off the list",
    async click(at, plant, latlng) {
      const site = siteAt(latlng);
      if (site && (await edit("dismiss", [], { corners: [site] }))) emit("dismissed");
    },
  },
  outline: {
    key: "o",
    hint: () => "Click round a missed plant to give it an outline and a size",
    click(at, plant, latlng) {
      const hint = "Go on round the plant, and end on the first corner";
      const add = (corners) => edit("add", [], { corners, plant_class: chosenClass() });
      sketch({ hint }, add).addCorner(latlng);
    },
  },
};

function sketch(settings, finish) {
  const onClosed = (corners) => {
    finish(corners);
    useTool("correct");
  };
  return new Sketch({ ...settings, onClosed, onCancel: () => pick(null) });
}

function pick(plant) {
  highlight(picked);
  picked = plant;
  hover();
}

function hover() {
  const isPicking = pointer && !isFar() && !activeSketch() && tool !== "site";
  const plant = isPicking ? plantAt(map.containerPointToLatLng(pointer)) : null;
  if (plant?.id !== hovered?.id) highlight(hovered);
  hovered = plant;
  highlight(hovered, tool === "correct" && hovered && isRemovable(hovered) ? REMOVING : PICKING);
  highlight(picked, PICKING);
  const isZooming = isFar() && !activeSketch();
  $("#map").classList.toggle("far", isZooming);
  $("#map").classList.toggle("pointing", Boolean(hovered));
  const usual = isZooming ? "Click to zoom in, then correct the plants" : TOOLS[tool].hint(hovered);
  $("#hint").textContent = activeSketch()?.hint ?? usual;
}

export function useTool(name) {
  tool = name;
  activeSketch()?.cancel();
  for (const button of all("[data-tool]")) press(button, button.dataset.tool === name);
  pick(null);
}

map.on("click", ({ latlng, originalEvent }) => {
  // The second half of a double click would take back what the first did.
  if (originalEvent.detail > 1) return activeSketch()?.close();
  if (activeSketch()) return activeSketch().addCorner(latlng);
  if (isFar()) return map.setView(latlng, Math.max(closeZoom, map.getZoom() + 1));
  showOutlines(true);
  TOOLS[tool].click(fromMap(latlng), plantAt(latlng), latlng);
});

map.on("mousemove mouseout", ({ type, containerPoint }) => {
  pointer = type === "mousemove" ? containerPoint : null;
  hover();
});
on("sketch", hover);
on("drawn", hover);
on("classes", () => ($("[data-tool=class]").hidden = classes.length < 2));

for (const button of all("[data-tool]")) {
  button.onclick = () => useTool(button.dataset.tool);
  bindButton(TOOLS[button.dataset.tool].key, button);
}
const isOnMap = () => $("#gallery").hidden;
bind("Escape", () => useTool("correct"), isOnMap);
bind(
  ["Delete", "x"],
  () => edit("remove", [hovered]),
  () => isOnMap() && hovered,
);
bind(
  CLASS_KEYS,
  (key) => {
    const name = classOfKey(key);
    if (name && hovered) edit("reclassify", [hovered], { plant_class: name });
    else if (name) chooseClass(name);
    hover();
  },
  isOnMap,
);
useTool("correct");
