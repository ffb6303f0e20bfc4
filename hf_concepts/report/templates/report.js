"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const page = JSON.parse(byId("data").content.textContent);
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/’/g, "'").toLowerCase();
// A search is words, and phrases in quotes. Each matches from the start of a word, unless its script has no spaces.
const SPACED = String.raw`(?![\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Thai}\p{scx=Lao}\p{scx=Khmer}\p{scx=Mymr}])[\p{L}\p{M}\p{N}]`;
const pattern = (words) =>
  new RegExp(`(?:(?<!${SPACED})|(?!${SPACED}))${words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+")}`, "u");
const wordsOf = (query) =>
  [...folded(query).replace(/[“”„«»]/g, '"').matchAll(/"([^"]*)"?|[^\s"]+/g)].map((found) => (found[1] ?? found[0]).trim()).filter(Boolean).map(pattern);
const holds = (text, words) => words.every((word) => word.test(text));
const counted = (count) => count.toLocaleString("en-US");

// Strings become text nodes, so nothing of a user's is ever parsed.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A text is one part or a pair. A part is a list of pieces: a string, or a reason as [words, concept, effect, measured].
const written = (piece) => (typeof piece === "string" ? piece : piece[0]);
const texts = page.texts.map(([row, parts, predicted, confidence, label, concepts, suspect], dot) => {
  const plain = parts.map((pieces) => pieces.map(written).join(""));
  const wrong = label !== null && label !== predicted;
  return { dot, row, parts, plain, predicted, confidence, label, concepts, suspect, wrong, folded: folded(plain.join("\n")) };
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
  text.parts.map((pieces, side) => {
    const node = make("p", { dir: "auto" }, ...pieces.map((piece) => reason(piece, chosen)));
    if (text.parts.length === 2) node.dataset.side = ["1st", "2nd"][side];
    return node;
  });
const decision = (index) => make("bdi", { className: "label" }, index === null ? "" : page.decisions[index]);
const conceptLink = (index) =>
  byId(`concept-${index}`) ? make("a", { href: `#concept-${index}`, dir: "auto" }, page.names[index]) : make("bdi", {}, page.names[index]);
const conceptList = (text) => make("ul", { className: "concepts" }, ...text.concepts.map(([index]) => make("li", {}, conceptLink(index))));

{% include "report_cards.js" %}

{% include "report_texts.js" %}

{% include "report_map.js" %}

{% include "report_history.js" %}
