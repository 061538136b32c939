// The page as a whole: which conversation is open, the box for a new message, and drawing.

const MOST_FILE_BYTES = 23 * 2 ** 20; // In base64, that fits the server's 32 MB.
const threadList = new ThreadList();
let conversation;
let attachments = [];
let pageNotice = null;
let isDrawDue = false;

function openConversation() {
  conversation?.close();
  const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id"); // This decoding never throws.
  conversation = new Conversation(id || randomId(), drawSoon);
  pageNotice = null;
  showMenu(false);
  byId("messages").replaceChildren();
  if (id) conversation.load();
  drawSoon();
  byId("text").focus();
}

function beginConversation() {
  history.pushState(null, "", location.pathname + location.search);
  openConversation();
}

async function deleteConversation(id, title) {
  if (!confirm(`Delete “${title}”? This cannot be undone.`)) return;
  try {
    await threadList.delete(id);
    if (id === conversation.id) beginConversation();
    tell(null);
  } catch (error) {
    tell(requestNotice(error));
  }
}

/** Gives whether the server has the message. */
function send(parts) {
  history.replaceState(null, "", `#${encodeURIComponent(conversation.id)}`);
  threadList.touch(conversation.id, parts.at(-1).text ?? parts[0].filename);
  tell(null);
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  return conversation.send(parts);
}

async function sendTyped() {
  const [text, files, sentIn] = [byId("text").value, attachments, conversation];
  if (conversation.isBusy || !(text.trim() || files.length)) return;
  attachments = [];
  setText("");
  const parts = files.map(({ part }) => part).concat(text.trim() ? { type: "text", text } : []);
  if ((await send(parts)) || sentIn !== conversation) return;
  attachments = [...files, ...attachments];
  setText([text, byId("text").value].filter(Boolean).join("\n"));
  drawSoon();
}

const retry = () => send(conversation.messages.splice(-2)[0].parts);

/** What is being typed outlasts a reload. */
function setText(text) {
  byId("text").value = text;
  sessionStorage.setItem(`${BASE}draft`, text);
}

async function attach(files) {
  for (const file of files) {
    if (attachments.reduce((sum, { size }) => sum + size, file.size) > MOST_FILE_BYTES) {
      return tell(
        notice(`${file.name} is too large.`, `The files of one message may have ${MOST_FILE_BYTES >> 20} MB together.`),
      );
    }
    const reader = new FileReader();
    await new Promise((resolve) => Object.assign(reader, { onloadend: resolve }).readAsDataURL(file));
    if (reader.error) return tell(notice(`${file.name} could not be read.`, "Attach files, not folders."));
    const part = { type: "file", url: reader.result, mediaType: file.type, filename: file.name };
    attachments.push({ key: randomId(), size: file.size, part });
    tell(null);
  }
}

function attachmentView({ key, part: { filename } }) {
  const remove = () => {
    attachments = attachments.filter((other) => other.key !== key);
    byId("text").focus();
    drawSoon();
  };
  return { key, make: () => el("li", {}, el("span", {}, filename), iconButton("cross", `Remove ${filename}`, remove)) };
}

function tell(element) {
  pageNotice = element;
  drawSoon();
}

function showMenu(isOpen) {
  if (isOpen === document.body.classList.contains("has-menu")) return;
  document.body.classList.toggle("has-menu", isOpen);
  byId(isOpen ? "new" : "menu").focus();
  byId("menu").ariaExpanded = isOpen;
}

function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const { messages, isBusy, problem } = conversation;
  const [scroller, focused] = [byId("scroller"), document.activeElement];
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  const unanswered = isBusy ? WORKING : { key: "unfinished", make: () => unfinishedNotice(resumeButton(conversation)) };
  const views = messages.map((message) => messageView(message, conversation, retry));
  show(byId("messages"), [...views, messages.at(-1)?.role === "user" && unanswered]);
  show(byId("threads"), threadList.views(conversation.id, deleteConversation));
  show(byId("attachments"), attachments.map(attachmentView));
  const trouble = pageNotice ?? problem;
  show(byId("problem"), [trouble && { key: trouble, make: () => pageNotice ?? requestNotice(problem) }]);
  byId("messages").ariaBusy = isBusy; // So a screen reader reads an answer once, when it is whole.
  byId("welcome").hidden = isBusy || messages.length > 0;
  byId("sign-out").hidden = !remembered.get("token");
  [byId("send").hidden, byId("stop").hidden] = [isBusy, !isBusy];
  if (!focused.isConnected || focused.hidden || focused.matches(":disabled"))
    byId("text").focus({ preventScroll: true });
  if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
byId("text").value = sessionStorage.getItem(`${BASE}draft`) ?? "";
byId("text").oninput = ({ target }) => sessionStorage.setItem(`${BASE}draft`, target.value);
byId("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  sendTyped();
};
byId("text").onpaste = ({ clipboardData }) => {
  if (!clipboardData.getData("text")) attach([...clipboardData.files]);
};
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  sendTyped();
};
byId("attach").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => attach([...target.files]).then(() => (target.value = ""));
byId("stop").onclick = () => conversation.stop();
byId("new").onclick = beginConversation;
byId("menu").onclick = () => showMenu(true);
byId("sign-out").onclick = () => {
  remembered.set("token", null);
  location.assign(BASE);
};
document.onclick = ({ target }) => {
  if (!target.closest("#menu, #sidebar button")) showMenu(false);
};
document.ondragover = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  attach([...event.dataTransfer.files]); // There are none until they are dropped.
};
document.onkeydown = ({ key, isComposing }) => {
  if (key !== "Escape" || isComposing) return;
  if (document.body.classList.contains("has-menu")) showMenu(false);
  else if (conversation.isBusy) conversation.stop();
};
window.onhashchange = openConversation;

openConversation();
try {
  const { name, description } = await threadList.load();
  document.title = byId("name").textContent = name;
  byId("description").textContent = description;
  drawSoon();
} catch (error) {
  tell(requestNotice(error));
}
