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

// A text is one part, a pair or the turns of a chat. A part is a list of pieces: a string, or [words, concept, side].
const written = (piece) => (typeof piece === "string" ? piece : piece[0]);
const texts = page.texts.map(([row, parts, predicted, confidence, label, concepts, suspect, captions, sentence], dot) => {
  const plain = parts.map((pieces) => pieces.map(written).join(""));
  const wrong = label !== null && label !== predicted;
  return { dot, row, parts, plain, predicted, confidence, label, concepts, suspect, captions, sentence, wrong, folded: folded(plain.join("\n")) };
});

function noteCutTexts(id, words) {
  byId(id).hidden = !(words.length && page.n_cut);
  byId(id).textContent = `This page holds only the start of its longest texts (${counted(page.n_cut ?? 0)} of them), so the search misses their ends.`;
}

const SIDES = { for: "Evidence", against: "Against the prediction", unread: "Never read" };

function reason(piece, chosen) {
  if (typeof piece === "string") return piece;
  const [words, concept, side] = piece;
  const title = [SIDES[side], page.names[concept]].filter(Boolean).join(": ");
  return make("mark", { className: concept === chosen ? `${side} own` : side, title }, words);
}

const finding = (text) => (text.sentence ? [make("small", { className: "sentence", dir: "ltr" }, text.sentence)] : []);
const paragraphs = (text, chosen) =>
  text.parts.map((pieces, side) => {
    const node = make("p", { dir: "auto" }, ...pieces.map((piece) => reason(piece, chosen)));
    if (text.captions[side]) node.dataset.side = text.captions[side];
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
