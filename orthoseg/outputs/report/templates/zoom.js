// Zooms the maps by moving their viewBox, so that the page reads and prints whole without it.
// The plants' data are packed by plant_data.py.
const SVG = "http://www.w3.org/2000/svg";
const MOST_CIRCLES = 5000, MOST_NUMBERS = 120, NEAR_PX = 12;

function add(parent, tag, values = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), values));
}

function addShape(parent, tag, attributes = {}) {
  const shape = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

function lengthName(metres) {
  const units = [[1000, "km"], [1, "m"], [0.01, "cm"], [0, "mm"]];
  const [size, unit] = units.find(([size]) => metres >= size * 0.999);
  return `${Math.round(metres / (size || 0.001))} ${unit}`;
}

class ZoomMap {
  constructor(figure) {
    this.figure = figure;
    this.sheet = figure.querySelector(".sheet");
    this.whole = { width: this.sheet.viewBox.baseVal.width, height: this.sheet.viewBox.baseVal.height };
    this.view = { x: 0, y: 0, zoom: 1 };
    this.tools = add(this.sheet.parentNode, "div", { className: "tools" });
    this.button("+", "Zoom in", () => this.zoomBy(2));
    this.button("−", "Zoom out", () => this.zoomBy(0.5));
    this.button("⌂", "Show the whole field", () => this.zoomBy(0));
    this.button("◐", "Hide or show the marks", () => figure.classList.toggle("bare"));
    this.listen();
  }

  button(textContent, title, onclick) {
    add(this.tools, "button", { textContent, title, ariaLabel: title, onclick });
  }

  listen() {
    const { sheet } = this, pointers = new Map();
    let travel = 0;
    sheet.addEventListener("wheel", (event) => {
      // Until the map is zoomed, the wheel scrolls the page.
      if (this.view.zoom === 1 && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-Math.max(-40, Math.min(event.deltaY, 40)) / 120), this.at(event));
    }, { passive: false });
    sheet.ondblclick = (event) => this.zoomBy(2.5, this.at(event));
    sheet.onpointerdown = (event) => {
      travel = pointers.size * NEAR_PX;
      pointers.set(event.pointerId, event);
      sheet.setPointerCapture(event.pointerId);
    };
    sheet.onpointermove = (event) => {
      const before = pointers.get(event.pointerId);
      if (!before) return;
      pointers.set(event.pointerId, event);
      const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
      const other = [...pointers.values()].find((each) => each !== event);
      travel += apart(event, before);
      if (other) return this.zoomBy(apart(event, other) / (apart(before, other) || 1), this.at(other));
      const [from, to] = [this.at(before), this.at(event)];
      this.show(this.view.x + from.x - to.x, this.view.y + from.y - to.y, this.view.zoom);
    };
    sheet.onpointerup = sheet.onpointercancel = (event) => {
      if (event.type === "pointerup" && travel < NEAR_PX / 2) this.plants?.pick(this.at(event));
      pointers.delete(event.pointerId);
    };
    addEventListener("beforeprint", () => {
      this.figure.classList.remove("bare");
      this.zoomBy(0);
      this.draw();
    });
  }

  get size() {
    return { width: this.whole.width / this.view.zoom, height: this.whole.height / this.view.zoom };
  }

  get unitsPerPixel() {
    return this.size.width / this.sheet.getBoundingClientRect().width;
  }

  at({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect(), scale = this.unitsPerPixel;
    return { x: this.view.x + (clientX - left) * scale, y: this.view.y + (clientY - top) * scale };
  }

  zoomBy(factor, still) {
    const { x, y, zoom } = this.view;
    still ??= { x: x + this.size.width / 2, y: y + this.size.height / 2 };
    const next = Math.max(1, Math.min(zoom * factor, this.figure.dataset.zoom));
    this.show(still.x - ((still.x - x) * zoom) / next, still.y - ((still.y - y) * zoom) / next, next);
  }

  centreOn(x, y) {
    const zoom = Math.max(1, this.figure.dataset.zoom / 2);
    this.show(x - this.whole.width / zoom / 2, y - this.whole.height / zoom / 2, zoom);
  }

  show(x, y, zoom) {
    const within = (at, side) => Math.max(0, Math.min(at, side - side / zoom));
    this.view = { x: within(x, this.whole.width), y: within(y, this.whole.height), zoom };
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { figure, view, size } = this;
    this.sheet.setAttribute("viewBox", `${view.x} ${view.y} ${size.width} ${size.height}`);
    figure.classList.toggle("zoomed", view.zoom > 1);
    figure.style.setProperty("--pixel", this.unitsPerPixel);
    // The same round lengths as Sheet.scale_bar.
    const widthM = figure.dataset.widthM / view.zoom, power = 10 ** Math.floor(Math.log10(widthM / 3.5));
    const lengthM = [5, 2, 1].map((step) => step * power).find((each) => each <= widthM / 3.499);
    const bar = figure.querySelector(".scale");
    bar.style.width = `${(100 * lengthM) / widthM}%`;
    bar.nextElementSibling.textContent = lengthName(lengthM);
    this.plants?.draw();
  }
}

class Plants {
  static async unpack(map, data) {
    const packed = atob(data.columns), bytes = new Uint8Array(packed.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = packed.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const planes = new Uint8Array(await new Response(stream).arrayBuffer()), columns = [];
    for (let start = 0; start < planes.length; start += 4 * data.count) {
      const column = new Uint32Array(data.count);
      for (let plane = 0; plane < 4; plane++) {
        const from = start + plane * data.count;
        for (let at = 0; at < data.count; at++) column[at] |= planes[from + at] << (8 * plane);
      }
      columns.push(column);
    }
    return new Plants(map, data, columns);
  }

  constructor(map, data, [x, y, radius, look, id, ...facts]) {
    const onSheet = (column) => Float32Array.from(column).map((value) => value / data.steps);
    Object.assign(this, { map, data, look, id, facts, x: onSheet(x), y: onSheet(y), radius: onSheet(radius) });
    this.layer = addShape(map.sheet, "g");
    this.card = add(map.sheet.parentNode, "div", { className: "card", role: "status", hidden: true });
    const placeholder = `Find a ${data.noun} by its number`;
    const search = add(map.sheet.parentNode, "input", { className: "find", inputMode: "numeric", placeholder, ariaLabel: placeholder });
    search.onchange = () => this.find(search.value.trim());
  }

  find(number) {
    const at = +number > 0 ? this.id.indexOf(+number) : -1;
    if (at >= 0) this.map.centreOn(this.x[at], this.y[at]);
    this.select(at);
    if (at < 0 && number) Object.assign(this.card, { hidden: false, textContent: `No ${this.data.noun} has the number ${number}.` });
  }

  pick({ x, y }) {
    const near = NEAR_PX * this.map.unitsPerPixel;
    let chosen = -1, least = Infinity;
    for (let at = 0; at < this.data.count; at++) {
      const squared = (this.x[at] - x) ** 2 + (this.y[at] - y) ** 2;
      if (squared < least && squared < Math.max(near, 1.2 * this.radius[at]) ** 2) [chosen, least] = [at, squared];
    }
    this.select(chosen);
  }

  select(at) {
    this.chosen = at;
    this.card.hidden = at < 0;
    this.card.replaceChildren();
    if (at >= 0) {
      const kind = this.data.looks[this.look[at]].name;
      add(this.card, "strong", { textContent: this.id[at] ? `No. ${this.id[at]}: ${kind}` : kind });
      this.data.facts.forEach(({ title, names, unit, places, least }, column) => {
        const code = this.facts[column][at];
        if (!code) return;
        const line = add(this.card, "div", { textContent: title });
        const measure = places !== undefined && `${((code + least) / 10 ** places).toFixed(places)} ${unit}`;
        add(line, "b", { textContent: names ? names[code - 1] : measure || code });
      });
    }
    this.draw();
  }

  // Once few enough are in view, each plant that has no outline on the page gets a circle of its size.
  draw() {
    const { view, size, figure, unitsPerPixel: pixel } = this.map, seen = [];
    for (let at = 0; view.zoom > 1 && at < this.data.count && seen.length <= MOST_CIRCLES; at++) {
      const across = this.x[at] - view.x, down = this.y[at] - view.y, margin = this.radius[at];
      if (across > -margin && across < size.width + margin && down > -margin && down < size.height + margin) seen.push(at);
    }
    const isNear = view.zoom > 2 && seen.length <= MOST_CIRCLES;
    const circle = (at, radius) => `M${this.x[at] - radius} ${this.y[at]}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
    figure.classList.toggle("near", isNear);
    this.layer.replaceChildren();
    this.data.looks.forEach(({ colour, circled }, look) => {
      if (!isNear || !circled) return;
      const d = seen.filter((at) => this.look[at] === look).map((at) => circle(at, Math.max(this.radius[at], 3 * pixel)));
      addShape(this.layer, "path", { d: d.join(""), fill: "none", stroke: colour, "stroke-width": 1.6 });
    });
    for (const at of isNear && seen.length <= MOST_NUMBERS ? seen : []) {
      if (!this.id[at] || this.radius[at] < 9 * pixel) continue;
      addShape(this.layer, "text", { x: this.x[at], y: this.y[at], class: "number" }).textContent = this.id[at];
    }
    if (this.chosen >= 0) {
      const d = circle(this.chosen, 1.3 * this.radius[this.chosen] + 6 * pixel);
      addShape(this.layer, "path", { d, class: "chosen", fill: "none", stroke: "#fff", "stroke-width": 3 });
    }
  }
}

for (const figure of document.querySelectorAll("figure[data-zoom]")) {
  const map = new ZoomMap(figure), data = JSON.parse(figure.dataset.plants ?? "null");
  if (data?.count) Plants.unpack(map, data).then((plants) => (map.plants = plants));
}
document.body.classList.add("zooms");
