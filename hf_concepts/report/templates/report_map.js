// The map. A dot is [its text, its neighbours among the dots], and `page.places` has its place in each layout.
const REACH = 24; // how far from a dot a click may fall
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const chosenDot = () => (/^\d+$/.test(byId("dot").value) && page.dots[byId("dot").value] ? Number(byId("dot").value) : null);

function drawDot() {
  if (!page.dots.length) return;
  const dot = chosenDot();
  const near = dot === null ? [] : page.dots[dot][1];
  for (const map of all("svg.map")) {
    const path = (dots) => dots.map((each) => `M${page.places[map.dataset.layout][each].join(" ")}h0`).join("");
    map.querySelector(".chosen").setAttribute("d", path(dot === null ? [] : [dot]));
    map.querySelector(".near").setAttribute("d", path(near));
  }
  if (dot === null) return byId("detail").replaceChildren();
  const text = texts[page.dots[dot][0]];
  const label = text.wrong ? [", ", make("b", {}, "but labelled ", decision(text.label))] : [];
  const neighbour = (other) => {
    const [own, link] = [texts[page.dots[other][0]], make("a", { href: `#map?dot=${other}` }, "Go to it")];
    return make("li", { className: "example" }, ...paragraphs(own), make("small", {}, "Predicted ", decision(own.predicted), " · ", link));
  };
  byId("detail").replaceChildren(
    make("div", { className: "example" }, make("h4", {}, "This text"), ...paragraphs(text), make("small", {}, "Predicted ", decision(text.predicted), ...label),
      make("h4", {}, "Its concepts"), text.concepts.length ? conceptList(text) : "None"),
    make("div", {}, make("h4", {}, "The most like it"), make("ul", { className: "plain" }, ...near.map(neighbour))),
  );
}

// The dot of the least `cost`, if any has one.
function cheapest(map, cost) {
  const costs = page.places[map.dataset.layout].map(cost);
  const least = Math.min(...costs);
  return least < Infinity ? costs.indexOf(least) : null;
}

function pointedAt(map, event) {
  if (event.target.closest("a")) return null;
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  return cheapest(map, ([u, v]) => (Math.hypot(u - x, v - y) <= REACH ? Math.hypot(u - x, v - y) : Infinity));
}

function choose(dot, typedIn) {
  if (dot === null) return;
  byId("dot").value = dot;
  drawDot();
  record("map", typedIn);
}

for (const map of all("svg.map")) {
  map.addEventListener("click", (event) => choose(pointedAt(map, event), null));
  map.addEventListener("pointermove", (event) => {
    const dot = pointedAt(map, event);
    map.style.cursor = dot === null ? "" : "pointer";
    map.querySelector(":scope > title").textContent = dot === null ? "" : texts[page.dots[dot][0]].plain.join("\n").slice(0, 300);
  });
  map.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (chosenDot() === null) return choose(0, "dot");
    const [[x, y], [right, down]] = [page.places[map.dataset.layout][chosenDot()], ARROWS[event.key]];
    const step = ([u, v]) => {
      const [ahead, aside] = [(u - x) * right + (v - y) * down, Math.abs((u - x) * down + (v - y) * right)];
      return ahead > 0 ? ahead + 2 * aside : Infinity;
    };
    choose(cheapest(map, step), "dot");
  });
}
