// Sends edits one after another, and remembers how to undo them.

import { post } from "./api.js";
import { $, all } from "./dom.js";
import { bind } from "./keys.js";
import { map, toMap } from "./map.js";
import { report } from "./messages.js";
import { emit, on, refresh, state, takeSurvey } from "./state.js";

// It outlasts a reload, but not the tab.
const STORE = `${location.pathname}${state.name}`;
const history = JSON.parse(sessionStorage.getItem(STORE)) ?? { done: [], undone: [] };
let queue = Promise.resolve();
let waiting = 0;

function showHistory() {
  sessionStorage.setItem(STORE, JSON.stringify(history));
  for (const button of all(".undo")) button.disabled = !history.done.length;
  for (const button of all(".redo")) button.disabled = !history.undone.length;
}

/** After all earlier edits. Resolves to null, and tells the person, if the work fails. */
export function inTurn(work) {
  waiting += 1;
  state.isSaving = true;
  $("#saved").textContent = "Saving";
  queue = queue.then(work).then(
    (answer) => settle(answer, "All edits saved"),
    (error) => {
      report(error);
      settle(null, "The last edit was not saved");
      refresh();
      return null;
    },
  );
  return queue;
}

function settle(answer, text) {
  waiting -= 1;
  state.isSaving = waiting > 0;
  if (!waiting) $("#saved").textContent = text;
  return answer;
}

async function send(body) {
  const answer = await post("edit", body);
  takeSurvey(answer.survey, 1);
  emit("edited", answer);
  return answer;
}

export function edit(action, plants, more = {}) {
  return inTurn(async () => {
    const answer = await send({ action, seen: plants.flatMap((plant) => plant.seen), ...more });
    // A second edit of these plants may be waiting, and must not take this one for another tab's.
    for (const plant of plants)
      plant.seen = answer.plants.find(({ id }) => id === plant.id)?.seen ?? plant.seen;
    const place = plants.length ? [plants[0].x, plants[0].y] : (more.corners ?? more.rings[0])[0];
    history.done.push({ change: answer.change, place, action });
    history.undone.length = 0;
    showHistory();
    return answer;
  });
}

function revert(from, to) {
  if (!from.length && !waiting) return;
  inTurn(async () => {
    // One that cannot be undone is dropped, so that the earlier ones still can be.
    const { change, place, action } = from.pop() ?? {};
    showHistory();
    if (!change) return;
    to.push({ change: (await send({ action: "revert", change })).change, place, action });
    showHistory();
    // Nothing changes out of sight.
    if (!map.getBounds().contains(toMap(place))) map.panTo(toMap(place), { animate: false });
    emit("reverted");
  });
}

const undo = () => revert(history.done, history.undone);
const redo = () => revert(history.undone, history.done);
for (const button of all(".undo")) button.onclick = undo;
for (const button of all(".redo")) button.onclick = redo;
bind("Ctrl+z", undo);
bind(["Ctrl+y", "Ctrl+Shift+z"], redo);

// Refining may turn a clicked point into an outline, which no earlier edit knows of. And any
// update of the results lists the empty sites anew.
on("finished", (job) => {
  const isRefined = job.name === "refine" && job.result?.changed;
  for (const name of ["done", "undone"])
    history[name] = history[name].filter(({ action }) => !isRefined && action !== "dismiss");
  showHistory();
});
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
showHistory();
