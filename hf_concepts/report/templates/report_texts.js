// The table of texts, and its download.
const FIRST_ROWS = 20;
const MORE_ROWS = 200;
let listed = [];
const chosenConcept = () => (byId("concept").value === "" ? undefined : Number(byId("concept").value));

function drawTexts(rows = FIRST_ROWS) {
  if (!texts.length) return;
  const [words, concept] = [wordsOf(byId("find").value), chosenConcept()];
  const [predicted, label, show] = ["predicted", "label", "show"].map((id) => byId(id)?.value ?? "");
  const strength = (text) => text.concepts.find(([index]) => index === concept)?.[1];
  const among = (index, name) => name === "" || page.members[index]?.includes(Number(name));
  const kept = { "": () => true, mistakes: (text) => text.wrong, suspects: (text) => text.suspect }[show];
  listed = texts.filter(
    (text) =>
      (concept === undefined || strength(text) !== undefined) &&
      among(text.predicted, predicted) && among(text.label, label) && kept(text) && holds(text.folded, words),
  );
  if (show === "suspects") listed.sort((a, b) => a.suspect - b.suspect);
  else if (concept !== undefined) listed.sort((a, b) => strength(b) - strength(a));
  else if (show === "mistakes") listed.sort((a, b) => b.confidence - a.confidence);
  noteCutTexts("texts-cut", words);
  byId("rows").replaceChildren();
  addRows(rows);
  drawMap();
}

const filterWords = () =>
  all("[name]", byId("texts")).filter((field) => field.value)
    .map((field) => `${field.labels[0].firstChild.textContent.toLowerCase()}: ${field.selectedOptions?.[0].text ?? field.value}`).join("; ");

function addRows(count) {
  const body = byId("rows");
  const cell = (title, className, ...children) => {
    const node = make("td", { className }, ...children);
    node.dataset.title = title;
    return node;
  };
  for (const text of listed.slice(body.children.length, body.children.length + count)) {
    const sure = make("small", {}, page.is_score ? ` ${text.confidence}` : text.confidence ? ` ${Math.min(Math.round(100 * text.confidence), 99)}%` : "");
    const where = [text.row !== null && `Row ${text.row}`, page.near.length && make("a", { href: `#map?dot=${text.dot}` }, "On the map")];
    const foot = make("small", {}, ...where.filter(Boolean).flatMap((part) => [" · ", part]).slice(1));
    const cells = [cell("", "example", ...paragraphs(text, chosenConcept()), ...finding(text), foot), cell("Predicted", "", decision(text.predicted), sure)];
    if (byId("show")) cells.push(cell("Labelled", text.wrong ? "wrong" : "", text.wrong ? "✗ " : "", decision(text.label)));
    body.append(make("tr", {}, ...cells, cell("Concepts", "", conceptList(text))));
  }
  const shown = body.children.length;
  byId("tally").textContent = `${counted(listed.length)} of ${counted(texts.length)} texts${page.is_sample ? " on this page" : ""}${filterWords() && ` (${filterWords()})`}${shown < listed.length ? `; the first ${counted(shown)} are shown` : ""}`;
  byId("none").hidden = shown > 0;
  body.parentElement.hidden = !shown;
  byId("more").hidden = shown === listed.length;
  byId("download").disabled = !listed.length;
}

// Every cell is quoted, and text that a spreadsheet would run as a formula gets a leading apostrophe.
function csvCell(cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  return `"${(/^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(cell) ? "'" : "") + cell.replaceAll('"', '""')}"`;
}

function download() {
  const marked = (text, side) =>
    text.parts.flatMap((pieces) => pieces.map((piece) => (Array.isArray(piece) && piece[2] === side ? piece[0] : "\0")).join("").split("\0")).filter(Boolean).join(" | ");
  const arePairs = texts.every((text) => ["2nd", "answer"].includes(text.captions[1]));
  const whole = (text) => text.plain.map((said, turn) => (text.captions[turn] ? `${text.captions[turn]}: ${said}` : said)).join("\n");
  const columns = {
    ...(texts[0].row !== null && { row: (text) => text.row }),
    ...(arePairs ? { text: (text) => text.plain[0], text_pair: (text) => text.plain[1] } : { text: whole }),
    predicted: (text) => page.decisions[text.predicted],
    [page.is_score ? "score" : "probability"]: (text) => (page.is_score ? text.confidence : text.confidence || null),
    ...(byId("show") && { label: (text) => page.decisions[text.label], mistake: (text) => (text.label === null ? null : text.wrong) }),
    concepts: (text) => text.concepts.map(([index]) => page.names[index]).join(" | "),
    for: (text) => marked(text, "for"),
    against: (text) => marked(text, "against"),
    evidence: (text) => text.sentence || "not searched for",
  };
  const lines = [Object.keys(columns), ...listed.map((text) => Object.values(columns).map((of) => of(text)))];
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.map(csvCell).join(",")}\r\n`)], { type: "text/csv" });
  const link = make("a", { href: URL.createObjectURL(file), download: "texts.csv" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

byId("more")?.addEventListener("click", () => {
  const first = byId("rows").children.length;
  addRows(MORE_ROWS);
  Object.assign(byId("rows").children[first], { tabIndex: -1 }).focus({ preventScroll: true }); // the button has moved far, or gone
});
addEventListener("beforeprint", () => texts.length && filterWords() && listed.length <= MORE_ROWS && addRows(MORE_ROWS));
byId("download")?.addEventListener("click", download);
