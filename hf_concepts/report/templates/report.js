"use strict";
const [controls, search, classes, sort, count, nothing, list] =
  ["controls", "search", "class", "sort", "count", "nothing", "cards"].map((id) => document.getElementById(id));
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const textOf = (root, selector) => folded([...root.querySelectorAll(selector)].map((node) => node.textContent).join("\n"));
const cards = [...list.children].map((node) => ({
  node,
  name: node.querySelector("h3 bdi").textContent,
  seen: textOf(node, "header, .cloud, .example:not(details *) p"),
  folded: textOf(node, "details .example p"),
  opened: false,
}));

// A card with no value comes last.
const value = (card, key) => (card.node.dataset[key] === "" ? -Number.MAX_VALUE : Number(card.node.dataset[key]));
const rising = (key) => (a, b) => value(a, key) - value(b, key);
const falling = (key) => (a, b) => value(b, key) - value(a, key);
const orders = {
  rank: rising("rank"),
  index: rising("index"),
  active: falling("active"),
  conceptsim: falling("conceptsim"),
  errors: falling("errors"),
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
};

function filter() {
  const words = folded(search.value).split(/\s+/).filter(Boolean);
  for (const card of cards) {
    const unseen = words.filter((word) => !card.seen.includes(word));
    const inClass = classes.value === "" || classes.value === card.node.dataset.class;
    card.node.hidden = !(inClass && unseen.every((word) => card.folded.includes(word)));
    // Open the examples that a match is in, and close them again once it is not.
    const open = !card.node.hidden && unseen.length > 0;
    if (open !== card.opened) card.node.querySelector("details").open = card.opened = open;
  }
  const shown = cards.filter((card) => !card.node.hidden).length;
  count.textContent = `${shown} of ${cards.length}`;
  nothing.hidden = shown > 0;
}

function arrange() {
  list.append(...[...cards].sort(orders[sort.value]).map((card) => card.node));
}

function reveal(hash) {
  if (!cards.some((card) => `#${card.node.id}` === hash && card.node.hidden)) return;
  search.value = classes.value = "";
  filter();
}

// After a change the first result should be in view, under the controls.
function fromTop(change) {
  return () => {
    const scrolled = list.getBoundingClientRect().top < 0;
    change();
    if (scrolled) (nothing.hidden ? list : nothing).scrollIntoView();
  };
}

search.addEventListener("input", fromTop(filter));
classes.addEventListener("change", fromTop(filter));
sort.addEventListener("change", fromTop(arrange));
controls.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href")));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
controls.hidden = false;
filter();
