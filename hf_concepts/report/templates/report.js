"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const page = JSON.parse(byId("data").content.textContent);
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/’/g, "'").toLowerCase();
const wordsOf = (query) => folded(query).split(/\s+/).filter(Boolean);
const holds = (text, words) => words.every((word) => text.includes(word));
const counted = (count) => count.toLocaleString("en-US");

// Strings become text nodes, so nothing of a user's is ever parsed.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A text is one part or a pair. A part is a list of pieces: a string, or a reason as [words, concept, effect, measured].
const written = (piece) => (typeof piece === "string" ? piece : piece[0]);
const texts = page.texts.map(([row, parts, predicted, confidence, label, concepts, suspect]) => {
  const plain = parts.map((pieces) => pieces.map(written).join(""));
  const wrong = label !== null && label !== predicted;
  return { row, parts, plain, predicted, confidence, label, concepts, suspect, wrong, folded: folded(plain.join("\n")) };
});

const [FOR, AGAINST] = page.is_score ? ["Raises the score", "Lowers the score"] : ["For the prediction", "Against the prediction"];
const SIDES = { for: FOR, against: AGAINST, neither: "Little effect" };

function reason(piece, chosen) {
  if (typeof piece === "string") return piece;
  const [words, concept, effect, measured] = piece;
  const side = effect > 0 ? "for" : effect < 0 ? "against" : "neither";
  const title = [SIDES[side], page.names[concept]].filter(Boolean).join(": ");
  const looks = { [side]: true, faint: Math.abs(effect) < page.faint, alone: !measured, own: concept === chosen };
  const className = Object.keys(looks).filter((name) => looks[name]).join(" ");
  return make("mark", { className, title }, words);
}

const paragraphs = (text, chosen) =>
  text.parts.map((pieces) => make("p", { dir: "auto" }, ...pieces.map((piece) => reason(piece, chosen))));
const decision = (index) => make("bdi", { className: "label" }, index === null ? "" : page.decisions[index]);
const conceptLink = (index) =>
  byId(`concept-${index}`) ? make("a", { href: `#concept-${index}`, dir: "auto" }, page.names[index]) : make("bdi", {}, page.names[index]);
const conceptList = (text) => make("ul", { className: "concepts" }, ...text.concepts.map(([index]) => make("li", {}, conceptLink(index))));

{% include "report_cards.js" %}

{% include "report_texts.js" %}

{% include "report_map.js" %}

// The address is "#place?filters". It holds every control, so links, reloading and Back all restore them.
const fields = all("form [name]");
const initial = (field) => (field.name === "sort" ? field.options[0].value : "");

function restore(filters) {
  for (const field of fields) {
    field.value = filters.get(field.name) ?? initial(field);
    if (field.selectedIndex < 0) field.value = initial(field);
  }
  drawCards();
  drawTexts();
  drawDot();
}

const filtersNow = () =>
  new URLSearchParams(fields.filter((field) => field.value !== initial(field)).map((field) => [field.name, field.value]));
const parsed = (hash) => [hash.slice(1).split("?")[0], new URLSearchParams(hash.split("?").slice(1).join("?"))];

// Keys typed in one field make one step of the history.
function record(place, typedIn = null, replace = typedIn !== null && history.state?.typedIn === typedIn) {
  const filters = String(filtersNow());
  history[replace ? "replaceState" : "pushState"]({ typedIn }, "", `#${place}${filters && "?"}${filters}`);
}

function visit(place) {
  const node = byId(place);
  if (!node) return;
  if (node.matches(".card[hidden]")) {
    byId("search").value = byId("class").value = "";
    drawCards();
  }
  for (const card of cards) card.node.classList.toggle("current", card.node === node);
  node.tabIndex = -1;
  node.scrollIntoView();
  node.focus({ preventScroll: true });
}

function arrive() {
  const [place, filters] = parsed(location.hash);
  restore(filters);
  if (history.state || !place) return; // on Back, the browser returns to where the reader was
  visit(place);
  record(place, null, true);
}

document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [place, given] = parsed(href);
  const filters = filtersNow();
  if (String(given)) for (const field of all("[name]", byId(place))) filters.delete(field.name);
  for (const [name, value] of given) filters.set(name, value);
  record(place); // before scrolling, so that the step left behind keeps its position
  if (String(given)) restore(filters);
  visit(place);
  record(place, null, true);
});

for (const form of all("form")) {
  const section = form.closest("section");
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    const scrolled = section.getBoundingClientRect().top < 0 && form.nextElementSibling.getBoundingClientRect().top < 0;
    (section.id === "concepts" ? drawCards : drawTexts)();
    record(section.id, event.target.type === "search" ? event.target.name : null);
    if (scrolled) form.nextElementSibling.scrollIntoView();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const inTexts = byId("find") && byId("texts").getBoundingClientRect().top < innerHeight / 2;
  byId(inTexts ? "find" : "search").focus();
});

let folds = [];
addEventListener("beforeprint", () => (folds = all("details:not([open])")).forEach((fold) => (fold.open = true)));
addEventListener("afterprint", () => folds.forEach((fold) => (fold.open = false)));
addEventListener("popstate", arrive);
for (const link of all("a[data-filter]")) link.href = `${link.getAttribute("href")}?${link.dataset.filter}`;
for (const node of all(".scripted")) node.hidden = false;
arrive();
