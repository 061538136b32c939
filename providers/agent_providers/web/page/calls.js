// A tool call: a fold with its arguments and result, the work within it, and the card on which a person decides.

const nameOf = (part) => part.type.replace("tool-", "");

function callView(part, { work, pending, isRunning, card }) {
  const key = `call ${part.toolCallId}`;
  if (pending && ["approval-requested", "input-available"].includes(part.state)) {
    const update = (element) => (element.querySelector("fieldset").disabled = isRunning);
    return { key: `${key} waits`, make: () => card(part, pending), update };
  }
  if (nameOf(part).startsWith("transfer_to_") && part.state === "output-available") {
    const member = nameOf(part).replace("transfer_to_", "");
    return { key: `${key} done`, make: () => el("p.hand-off", {}, icon("arrow"), `Handed over to ${member}`) };
  }
  return foldView(key, { name: nameOf(part), input: part.input, ...stateOf(part, isRunning) }, work, isRunning);
}

function stateOf({ state, approval, output, errorText, toolMetadata }, isRunning) {
  if (state === "output-denied") return { status: "refused", result: approval?.reason };
  if (state === "output-error") return { status: "failed", result: errorText, ...toolMetadata };
  if (toolMetadata) return { status: "done", result: output, ...toolMetadata };
  if (isRunning) return { status: "running" };
  // A call that waits for one within it has an output that only stands in for its result.
  return { status: state === "output-available" ? "waiting" : "stopped" };
}

function foldView(key, { name, input, status, result, seconds }, work, isRunning) {
  const make = () => el("div.call", {}, el("details", {}, el("summary"), el("div.inside")), el("div.work"));
  const update = (call) => {
    const [summary, inside] = call.firstChild.children;
    const time = seconds == null ? "" : duration(seconds);
    const state = { done: time, running: work?.progress ?? "" }[status] ?? `${inWords(status)} ${time}`;
    const parts = [
      el(`span.status.${status}`, { role: "img", ariaLabel: status }),
      el("code", {}, name),
      el("small", {}, state),
    ];
    show(
      summary,
      parts.map((part, index) => ({ key: `${index} ${status} ${part.textContent}`, make: () => part })),
    );
    show(inside, [
      { key: "arguments", make: () => valueBlock("Arguments", input) },
      result !== undefined && {
        key: status,
        make: () => valueBlock(status === "refused" ? "Reason" : "Result", result),
      },
    ]);
    show(call.lastChild, work ? workViews(work, status === "running" && isRunning) : []);
  };
  return { key, make, update };
}

const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000) || 1} ms` : `${seconds.toFixed(1)} s`);
const valueBlock = (title, value) => el("section", {}, el("h3", {}, title), el("pre", { tabIndex: 0 }, asText(value)));

/** What an agent, or code, does within a call. */
function workViews({ items, inner }, isRunning) {
  const views = items.map((item, index) => {
    if (item.kind === "text") return markdownView(index, item.text);
    if (item.kind === "reasoning") return reasoningView(index, item.text);
    const status = item.result ? (item.result.isError ? "failed" : "done") : isRunning ? "running" : "waiting";
    const call = { name: item.name, input: item.arguments, status, result: item.result?.text };
    return foldView(index, call, inner.get(item.id), isRunning);
  });
  const others = [...inner].filter(([id]) => !items.some((item) => item.id === id));
  return [...views, ...others.map(([id, work]) => stepView(id, work, isRunning))];
}

/** Work that belongs to no tool call, such as an agent that a workflow runs. */
function stepView(id, work, isRunning) {
  const update = ({ children: [title, within] }) => {
    title.textContent = [work.agent, isRunning && work.progress].filter(Boolean).join(": ");
    show(within, workViews(work, isRunning));
  };
  return { key: `step ${id}`, make: () => el("div.step", {}, el("small"), el("div.work")), update };
}

function decisionCard(part, pending, decide) {
  const [body, mistake] = [el("fieldset"), el("p.mistake", { role: "alert" })];
  const question = pending.isQuestion && typeof part.input?.question === "string" && part.input.question;
  const title = pending.isQuestion ? "Your answer is needed" : "Your approval is needed";
  const heading = el("h3", {}, title, nameOf(part) !== "ask" && el("code", {}, nameOf(part)));
  const card = el("form.decision", { ariaLabel: title, tabIndex: -1 }, heading, body, mistake);

  /** Each screen of the card has its content, the decision that its main button sends, and other buttons. */
  const screen = (content, label, decision, ...others) => {
    body.replaceChildren(...content, el("div.buttons", {}, el("button.primary", {}, label), others));
    mistake.textContent = "";
    card.onsubmit = (event) => {
      event.preventDefault();
      try {
        mistake.textContent = "";
        decide(part, decision());
      } catch (error) {
        mistake.textContent = error.message;
      }
    };
    if (card.isConnected) body.querySelector("input, select, textarea, button").focus();
  };
  const approval = (fields) => ({ state: "approval-responded", approval: { id: part.toolCallId, ...fields } });
  const shown = () => {
    const { question: _, ...others } = part.input;
    const details = valueInFull(question ? others : part.input);
    return question ? [markdownView("", question).make(), details] : [details];
  };
  const back = () => button(".quiet", "Back", begin);
  const refuse = () => {
    const reason = el("input");
    const decision = () =>
      pending.isQuestion
        ? { state: "output-error", errorText: reason.value }
        : approval({ approved: false, reason: reason.value });
    screen(
      [...shown(), labelled(reason, {}, { label: "Reason", isRequired: false }).element],
      "Refuse",
      decision,
      back(),
    );
  };
  const edit = () => {
    const form = formFor(pending.schema ?? {}, part.input, "Arguments");
    screen([form.element], "Approve with changes", () => approval({ approved: true, editedArgs: form.read() }), back());
  };
  const begin = () => {
    const refusal = button("", "Refuse…", refuse);
    if (!pending.isQuestion)
      return screen(shown(), "Approve", () => approval({ approved: true }), button("", "Edit…", edit), refusal);
    const form = formFor(pending.schema ?? {}, undefined, "Your answer");
    screen(
      [...shown(), form.element],
      "Answer",
      () => ({ state: "output-available", output: form.read() ?? null }),
      refusal,
    );
  };
  begin();
  return card;
}

/** The whole of a value, however long: the arguments are what the person agrees to. */
function valueInFull(value, depth = 0) {
  const within = (tag, inner) => el(tag, {}, valueInFull(inner, depth + 1));
  if (Array.isArray(value) && value.length)
    return el(
      "ol",
      {},
      value.map((item) => within("li", item)),
    );
  if (!isObject(value) || (depth && !Object.keys(value).length)) return value === "" ? '""' : asText(value);
  const row = ([name, inner]) => [el("dt", { title: name }, inWords(asText(name))), within("dd", inner)];
  return el("dl", {}, Object.entries(value).flatMap(row));
}
