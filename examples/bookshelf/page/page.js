// Titles, and all that a model writes, are untrusted. They only ever become text nodes.
const $ = (id) => document.getElementById(id);
const STEPS = { advisor: "Planning", researcher: "Researching", judge: "Judging", writer: "Writing" };
const money = new Intl.NumberFormat("en-GB", { style: "currency", currency: "GBP" });
const COLUMNS = [
  ["Title", (book) => book.title],
  ["Revenue", (book) => money.format(book.revenue)],
  ["Margin", (book) => `${book.margin_percent.toFixed(1)}%`],
  ["Per week", (book) => book.units_per_week.toFixed(1)],
  ["In stock", (book) => book.in_stock],
  ["Days held", (book) => book.days_in_stock],
];

// Characters that reorder or hide text are shown by their numbers.
const visible = (text) =>
  String(text).replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children.map((child) => (child instanceof Node ? child : visible(child))));
  return made;
}

function endStep(state) {
  const last = $("steps").lastElementChild;
  if (last?.className === "active") last.className = state;
}

function beginStep(agent) {
  endStep("done");
  $("steps").append(Object.assign(element("li", STEPS[agent]), { className: "active" }));
}

function figures({ caption, books }, verdict) {
  const head = element("tr", ...COLUMNS.map(([name]) => element("th", name)));
  const rows = books.map((book) => element("tr", ...COLUMNS.map(([, cell]) => element("td", cell(book)))));
  const table = element("table", element("thead", head), element("tbody", ...rows));
  const card = element("section", element("h3", caption), element("div", table));
  if (verdict) card.append(element("p", element("b", verdict.enough ? "Judge: enough. " : "Judge: not enough. "), verdict.reason));
  return Object.assign(card, { className: "card" });
}

function showAdvice({ brief, tables, verdicts }) {
  endStep("done");
  $("headline").textContent = visible(brief.headline);
  $("actions").replaceChildren(...brief.actions.map((action) => element("li", action)));
  $("tables").replaceChildren(...tables.map((table, round) => figures(table, verdicts[round])));
  $("caution").textContent = `The judge was still not satisfied after round ${verdicts.length}.`;
  $("caution").hidden = verdicts.at(-1)?.enough ?? true;
  $("advice").hidden = false;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    yield* blocks.map((block) => JSON.parse(block.slice("data: ".length)));
  }
}

async function ask(question) {
  const response = await fetch("/ask", { method: "POST", body: question });
  if (!response.ok) throw new Error(await response.text());
  for await (const news of events(response)) {
    if (news.error) throw new Error(news.error);
    if (news.advice) return showAdvice(news.advice);
    beginStep(news.step);
  }
  throw new Error("The advisor stopped before it answered.");
}

$("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = event.target.querySelector("button");
  button.disabled = $("advice").hidden = $("error").hidden = true;
  $("steps").replaceChildren();
  beginStep("advisor");
  try {
    await ask($("question").value);
  } catch (error) {
    endStep("failed");
    $("error").textContent = visible(error.message);
    $("error").hidden = false;
  }
  button.disabled = false;
});
