// A message as the page shows it, and the words for what went wrong.

/** By the server's words for an error: what happened, and what to do. */
const ADVICE = new Map([
  ["AuthenticationError", ["The model's service did not accept the key.", "Ask whoever runs the server to check it."]],
  ["RateLimitError", ["The model's service is busy, or its quota is used up.", "Wait a moment and try again."]],
  ["ContextWindowError", ["This conversation is too long for the model.", "Begin a new one."]],
  ["NoAnswerError", ["The model's service could not be reached.", "Try again in a moment."]],
  ["IncompleteResponseError", ["The model's answer broke off.", "Try again."]],
  ["ModelError", ["The model could not take this request.", "Leave out any files, or look in the server's log."]],
  ["The agent failed.", ["Something went wrong at the server.", "Its log has the cause."]],
]);
const NOTES = new Map([
  ["cancelled", "Stopped."],
  ["length", "The answer reached its limit of length. Ask for the rest."],
  ["content_filter", "A filter ended the answer."],
]);

function messageView(message, conversation, retry) {
  const isLast = message === conversation.messages.at(-1);
  const update = (article) => {
    // An earlier message changes only when it is read anew, as another object.
    if (article.shownMessage === message) return;
    article.shownMessage = isLast ? null : message;
    const views =
      message.role === "user" ? message.parts.map(userPartView) : answerViews(message, conversation, isLast, retry);
    show(article, views);
  };
  const make = () => el(`article.${message.role}`, { ariaLabel: message.role === "user" ? "You" : "Answer" });
  return { key: message.id, make, update };
}

const userPartView = (part, index) =>
  part.type === "file" ? fileView(index, part) : { key: index, make: () => el("p", { dir: "auto" }, part.text) };

function answerViews({ id, parts, metadata }, conversation, isLast, retry) {
  const isRunning = isLast && conversation.isBusy && metadata.status === "running";
  const works = conversation.activity.get(id) ?? new Map();
  const decide = (part, decision) => conversation.decide(part, decision);
  const card = (part, pending) => {
    const key = JSON.stringify([id, part.toolCallId, part.input]);
    if (!conversation.cards.has(key)) conversation.cards.set(key, decisionCard(part, pending, decide));
    return conversation.cards.get(key);
  };
  const views = parts
    .filter(({ type }) => type !== "step-start")
    .map((part, index) => {
      if (part.type === "text") return markdownView(index, part.text);
      if (part.type === "reasoning") return reasoningView(index, part.text);
      if (part.type === "file") return fileView(index, part);
      const pending = isLast && metadata.pending?.find((call) => call.id === part.toolCallId);
      return part.toolCallId && callView(part, { work: works.get(part.toolCallId), pending, isRunning, card });
    });
  // A workflow's agents work between its calls and its answer.
  const steps = [...works].filter(([id]) => !parts.some((part) => part.toolCallId === id));
  const lastCall = views.findLastIndex((view) => /^call .*(?<! waits)$/.test(view?.key));
  views.splice(lastCall + 1, 0, ...steps.map(([id, work]) => stepView(id, work, isRunning)));
  if (isRunning) return [...views, WORKING];
  const sources = parts.filter(({ type }) => type.startsWith("source-"));
  const key = JSON.stringify([metadata, isLast]);
  const action = () => (metadata.isSaved ? resumeButton(conversation) : button("", "Try again", retry));
  return [
    ...views,
    { key, make: () => el("div.ending", {}, outcome(metadata, isLast && action()), facts(metadata, sources)) },
  ];
}

const WORKING = { key: "working", make: () => el("div.working", { role: "img", ariaLabel: "Working" }) };

function markdownView(key, text) {
  const update = (element) => (showMarkdown(element, text), element);
  return { key: `text ${key}`, make: () => update(el("div.markdown")), update };
}

const reasoningView = (key, text) => ({
  key: `reasoning ${key}`,
  make: () => el("details.reasoning", {}, el("summary", {}, "Reasoning"), el("div.markdown")),
  update: (element) => showMarkdown(element.lastChild, text),
});

function fileView(key, { url, mediaType, filename, providerMetadata }) {
  const name = filename ?? providerMetadata?.agent?.filename ?? `file.${mediaType.match(/\w*$/)[0]}`;
  const save = () => {
    const bytes = Uint8Array.from(atob(url.slice(url.indexOf(";base64,") + 8)), (character) => character.charCodeAt(0));
    // As plain bytes, so that no page or picture among the files can run a script on this site.
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const make = () => {
    if (!url.startsWith("data:")) return el("div.file", {}, link(url, name));
    const picture = mediaType.startsWith("image/") && el("img", { src: url, alt: name });
    return el("div.file", {}, picture, el("button", { onclick: save, ariaLabel: `Save ${name}` }, icon("save"), name));
  };
  return { key: `file ${key}`, make };
}

function outcome({ status, error, isSaved, finishReason, pending }, action) {
  if (status === "unfinished") return unfinishedNotice(action);
  if (status === "failed") {
    if (pending.length)
      return notice(error.replace(/^The decision on '.*?'/, "That"), "Correct it, and send it again.");
    const cause = ADVICE.get(error.match(/^The agent's model failed with (\w+)\.$/)?.[1] ?? error);
    const kept = isSaved ? "What was done so far is saved." : "Your message was not saved.";
    return cause ? notice(cause[0], `${cause[1]} ${kept}`, action) : notice(error, kept, action);
  }
  const words = NOTES.get(status) ?? NOTES.get(finishReason) ?? (!isSaved && "This exchange was not saved.");
  return words && el("p.note", {}, words);
}

const resumeButton = (conversation) => button("", "Continue", () => conversation.isBusy || conversation.resume());
const unfinishedNotice = (action) =>
  notice("This answer is not finished.", "It was interrupted, or another server is still working on it.", action);
const notice = (what, todo, action) => el("div.notice", {}, el("p", {}, el("strong", {}, what), " ", todo), action);

function facts({ usage = {}, cost, author, status }, sources) {
  const tokens = (usage.inputTokens ?? 0) + (usage.outputTokens ?? 0);
  const digits = cost < 0.1 && cost > 0 ? { maximumSignificantDigits: 2 } : {};
  const dollars =
    cost != null && Number(cost).toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
  const line = [author, tokens && `${tokens.toLocaleString("en-US")} tokens`, tokens && dollars];
  const cited = sources.map(({ url, title }) => el("li", {}, link(url ?? "", title)));
  return [
    cited.length && el("ol.sources", { ariaLabel: "Sources" }, cited),
    (status === "completed" || (tokens && status !== "needs_approval")) &&
      el("p.facts", {}, line.filter(Boolean).join(" · ")),
  ];
}

/** The failure of a request, as against that of a run. */
function requestNotice(error) {
  if (error.isRetried) return notice("The connection to the server is lost.", "Trying again…");
  if (!(error instanceof Refusal))
    return notice("The server cannot be reached.", "Check that it is running, and try again.");
  if (error.status === 413) return notice("The message is too large for the server.", "Attach fewer or smaller files.");
  return notice(error.message, error.status >= 500 ? "Try again in a moment." : "");
}
