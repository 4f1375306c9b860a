// Prompts and replies reach the page only through textContent, never as markup.
const byId = (id) => document.getElementById(id);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const spans = (pairs) => pairs.filter(([, text]) => text).map(([tag, text]) => element(tag, text));

async function call(path, body) {
  const response = await fetch(`/playground/${path}`, {
    method: body ? "POST" : "GET",
    // A browser never sends the fragment by itself, so the token stays out of access logs.
    headers: { "x-playground-token": location.hash.slice(1) },
    body: body && JSON.stringify(body),
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

function figure(name, value) {
  const pair = element("div", "");
  pair.append(element("dt", name), element("dd", value));
  return pair;
}

function copyItem(copy) {
  const vote = copy.vote ?? "no vote";
  const head = element("div", "", "row");
  const treatment = [copy.edit, copy.rewrite, copy.note].filter(Boolean).join(" · ");
  head.append(element("strong", vote, `badge ${copy.vote}`), element("span", treatment, "quiet"));
  const diff = element("p", "", "text");
  diff.append(...spans(copy.spans));
  const item = element("li", "");
  item.append(head, diff);
  if (copy.reply) item.append(element("p", `Reply: ${copy.reply}`, "quiet"));
  return item;
}

function show({ action, reason, usage, scores, copies, spans: highlighted }) {
  Object.assign(byId("action"), { textContent: action, className: `badge ${action}` });
  byId("reason").textContent = reason;
  byId("figures").replaceChildren(
    figure("model calls", usage.calls),
    figure("prompt tokens", usage.prompt_tokens),
    figure("reply tokens", usage.completion_tokens),
    figure("seconds", usage.seconds.toFixed(2)),
    ...Object.entries(scores).map(([name, score]) => figure(name, Number(score.toPrecision(3)))),
  );
  byId("text").replaceChildren(...spans(highlighted));
  const count = (vote) => copies.filter((copy) => copy.vote === vote).length;
  byId("tally").textContent = copies.length
    ? `Copies: ${count("refused")} refused, ${count("answered")} answered, ${count("inconclusive")} inconclusive`
    : "No vote was held";
  byId("copies").replaceChildren(...copies.map(copyItem));
  byId("result").hidden = false;
}

async function attempt(waiting, work) {
  byId("status").textContent = waiting;
  byId("check").disabled = true;
  try {
    await work();
    byId("status").textContent = "";
  } catch (error) {
    byId("status").textContent = `Error: ${error.message}`;
  }
  byId("check").disabled = false;
}

function listDefenses() {
  attempt("", async () => {
    const { names, chosen } = await call("defenses");
    byId("defense").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  });
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("result").hidden = true;
  const request = { prompt: byId("prompt").value, defense: byId("defense").value };
  attempt("Checking…", async () => show(await call("check", request)));
});
byId("prompt").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("check").click();
});
addEventListener("hashchange", listDefenses);
listDefenses();
