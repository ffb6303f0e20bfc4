// The map. Each text is a dot: `page.places` has its place in each layout, and `page.near` its neighbours.
const REACH = 24; // how far from a dot a click may fall
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const isDot = (given) => /^\d+$/.test(given) && Number(given) < page.near.length;
const chosenDot = () => (isDot(byId("dot").value) ? Number(byId("dot").value) : null);
const plot = (map, path, dots) => path.setAttribute("d", dots.map((dot) => `M${page.places[map.dataset.layout][dot].join(" ")}h0`).join(""));

// The texts that the table's filter keeps are in colour, and the others grey.
function drawMap() {
  if (!page.near.length) return;
  const filtered = listed.length < texts.length;
  for (const map of all("svg.map")) {
    map.classList.toggle("filtered", filtered);
    plot(map, map.querySelector(".others"), filtered ? texts.map((text) => text.dot) : []);
    all(".dots", map).forEach((path, shade) => plot(map, path, listed.map((text) => text.dot).filter((dot) => page.shades[dot] === shade)));
  }
  byId("filtered").hidden = !filtered;
  byId("filtered").firstChild.textContent = `In colour: ${counted(listed.length)} of the ${counted(texts.length)} texts (${filterWords()}).`;
}

function drawDot() {
  if (!page.near.length) return;
  const dot = chosenDot();
  const near = dot === null ? [] : page.near[dot];
  for (const map of all("svg.map")) {
    plot(map, map.querySelector(".chosen"), dot === null ? [] : [dot]);
    plot(map, map.querySelector(".near"), near);
  }
  if (dot === null) return byId("detail").replaceChildren();
  const text = texts[dot];
  const label = text.wrong ? [", ", make("b", {}, "but labelled ", decision(text.label))] : [];
  const neighbour = (other) => {
    const [own, link] = [texts[other], make("a", { href: `#map?dot=${other}` }, "Go to it")];
    return make("li", { className: "example" }, ...paragraphs(own), make("small", {}, "Predicted ", decision(own.predicted), " · ", link));
  };
  byId("detail").replaceChildren(
    make("div", {}, make("div", { className: "example", id: "chosen" }, make("h4", {}, text.row === null ? "This text" : `Row ${text.row}`), ...paragraphs(text), make("small", {}, "Predicted ", decision(text.predicted), ...label), ...finding(text)),
      make("h4", {}, "Its concepts"), text.concepts.length ? conceptList(text) : "None"),
    make("div", {}, make("h4", {}, "The most like it"), make("ul", { className: "plain" }, ...near.map(neighbour))),
  );
}

// Among the dots in colour, that of the least `cost`, if any has one.
function cheapest(map, cost) {
  const costs = listed.map((text) => cost(page.places[map.dataset.layout][text.dot]));
  const least = Math.min(...costs);
  return least < Infinity ? listed[costs.indexOf(least)].dot : null;
}

// A circle is drawn over the dots, so a click on it leads to its card.
function pointedAt(map, event) {
  if (event.target.closest("a")) return null;
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  return cheapest(map, ([u, v]) => (Math.hypot(u - x, v - y) <= REACH ? Math.hypot(u - x, v - y) : Infinity));
}

const showChosen = () => byId("chosen")?.scrollIntoView({ block: "nearest" });

function choose(dot, byKey) {
  if (dot === null) return;
  if (!byKey || changedIn !== byId("dot")) step();
  changedIn = byKey ? byId("dot") : null;
  byId("dot").value = dot;
  drawDot();
  showChosen();
  record("map");
}

for (const map of all("svg.map")) {
  map.addEventListener("click", (event) => choose(pointedAt(map, event), false));
  map.addEventListener("pointermove", (event) => {
    const dot = pointedAt(map, event);
    map.style.cursor = dot === null ? "" : "pointer";
    map.querySelector(":scope > title").textContent = dot === null ? "" : texts[dot].plain.join("\n").slice(0, 300);
  });
  map.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (chosenDot() === null) return choose(listed[0]?.dot ?? null, true);
    const [[x, y], [right, down]] = [page.places[map.dataset.layout][chosenDot()], ARROWS[event.key]];
    const cost = ([u, v]) => {
      const [ahead, aside] = [(u - x) * right + (v - y) * down, Math.abs((u - x) * down + (v - y) * right)];
      return ahead > 0 ? ahead + 2 * aside : Infinity;
    };
    choose(cheapest(map, cost), true);
  });
}
