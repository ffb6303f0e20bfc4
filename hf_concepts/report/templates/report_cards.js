// The cards: a search ranks them by the share of each concept's texts that match.
const cards = all(".card").map((node) => ({
  node,
  index: Number(node.dataset.index),
  name: node.querySelector("h3 bdi").textContent,
  words: folded(all("h3, .class, .keywords", node.querySelector("header")).map((part) => part.textContent).join("\n")),
  texts: [],
}));
const cardOf = new Map(cards.map((card) => [card.index, card]));
for (const text of texts) for (const [index] of text.concepts) cardOf.get(index)?.texts.push(text);

// A card with no value comes last.
const value = (card, key) => (card.node.dataset[key] === "" ? -Number.MAX_VALUE : Number(card.node.dataset[key]));
const rising = (key) => (a, b) => value(a, key) - value(b, key);
const falling = (key) => (a, b) => value(b, key) - value(a, key);
const orders = {
  rank: (a, b) => b.share - a.share || rising("rank")(a, b),
  index: rising("index"),
  active: falling("active"),
  errors: falling("errors"),
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
};

function drawCards() {
  const [query, label] = [byId("search").value, byId("class").value];
  const words = wordsOf(query);
  for (const card of cards) {
    const count = words.length ? card.texts.filter((text) => holds(text.folded, words)).length : 0;
    card.share = count / (card.texts.length || 1);
    card.node.hidden = !(["", card.node.dataset.class].includes(label) && (count || holds(card.words, words)));
    const link = card.node.querySelector(".matches");
    link.hidden = !count;
    link.textContent = `${counted(count)} of its ${counted(card.texts.length)} texts on this page match`;
    link.href = `#texts?${new URLSearchParams({ concept: card.index, find: query })}`;
  }
  const ordered = [...cards].sort(orders[byId("sort").value]).map((card) => card.node);
  if (ordered.some((node, place) => node !== byId("cards").children[place])) byId("cards").append(...ordered);
  const shown = ordered.filter((node) => !node.hidden).length;
  const found = words.length ? texts.filter((text) => holds(text.folded, words)).length : 0;
  byId("count").textContent = `${shown} of ${cards.length}`;
  byId("nothing").hidden = shown > 0;
  noteCutTexts("cards-cut", words);
  const filters = [query && `the search “${query}”`, label && `the class “${byId("class").selectedOptions[0].text}”`].filter(Boolean);
  byId("narrowed").hidden = shown === cards.length;
  byId("narrowed").textContent = `Only ${shown} of the ${cards.length} concepts are printed: those that match ${filters.join(" and ")}.`;
  Object.assign(byId("found"), {
    hidden: !found,
    href: `#texts?${new URLSearchParams({ find: query })}`,
    textContent: `${counted(found)} of the ${counted(texts.length)} texts on this page match`,
  });
}
