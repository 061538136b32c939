// The Markdown that models write, as elements. HTML in it stays text, and an image becomes a link.

const FENCE = /^( *)(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const DEEPEST = 12;
// Each kind of span has a longest length, so that marks which are never closed cost linear time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,4})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!)?\[(?<label>(?:[^[\]]|\[[^[\]]*\]){0,500})\]\((?<target>(?:[^\s()]|\([^\s()]*\)){0,4000})(?: "[^"]*")?\)/,
    /<(?<enclosed>https?:\/\/[^\s<>]+)>/,
    /(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]*\))*(?:[^\s<>().,;:!?'"*_~\]]|\([^\s<>()]*\)))/,
    /(?<mark>\*{1,3}|~~)(?![\s*])(?<marked>.{1,1000}?)(?<![\s\\])(?<!\s\*)\k<mark>(?!\*)/,
    /(?<![\p{L}\d_])(?<lines>_{1,3})(?![\s_])(?<lined>.{1,1000}?)(?<!\s)\k<lines>(?![\p{L}\d_])/u,
    /(?<newline>\n|<br ?\/?>)/,
  ]
    .map((kind) => kind.source)
    .join("|"),
  "gsu",
);

/** Only the blocks that have changed are built anew. While an answer streams, that is the last one. */
function showMarkdown(parent, text) {
  if (parent.shownText === text) return;
  parent.shownText = text;
  const blocks = [...blocksIn(text.split(/\r?\n/), 0)];
  show(
    parent,
    blocks.map(({ lines, make }, index) => ({ key: `${index} ${lines.join("\n")}`, make })),
  );
}

function* blocksIn(all, depth) {
  for (let start = 0; start < all.length;) {
    if (!all[start].trim()) {
      start += 1;
      continue;
    }
    const [build, end] = blockAt(all, start, depth);
    const lines = all.slice(start, end);
    yield { lines, make: () => build(lines, depth + 1) };
    start = end;
  }
}

const innerBlocks = (lines, depth) => [...blocksIn(lines, depth)].map((block) => block.make());
const indentOf = (line) => line.search(/[^ ]|$/);
const cellsIn = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());
const isTableAt = (all, index) =>
  all[index].includes("|") && all[index + 1]?.includes("|") && cellsIn(all[index + 1]).every((c) => /^:?-+:?$/.test(c));

/** The function that builds the block which begins at `start`, and the line at which that block ends. */
function blockAt(all, start, depth) {
  const firstAfter = (isPast, index = start + 1) => {
    while (index < all.length && !isPast(all[index], index)) index += 1;
    return index;
  };
  const line = all[start];
  const beginsBlock = (next) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((kind) => kind.test(next));
  if (FENCE.test(line)) return [codeBlock, firstAfter((next) => closesFence(line, next)) + 1];
  if (HEADING.test(line)) return [heading, start + 1];
  if (RULE.test(line)) return [() => el("hr"), start + 1];
  if (QUOTE.test(line) && depth < DEEPEST) return [quote, firstAfter((next) => !QUOTE.test(next))];
  if (ITEM.test(line) && depth < DEEPEST) {
    const isWithin = (next) => !next.trim() || indentOf(next) > indentOf(line) || isSibling(line, next);
    return [list, firstAfter((next) => !isWithin(next))];
  }
  if (isTableAt(all, start)) return [table, firstAfter((next) => !next.includes("|"), start + 2)];
  return [paragraph, firstAfter((next, index) => !next.trim() || beginsBlock(next) || isTableAt(all, index))];
}

const closesFence = (opening, line) => /^ *(`+|~+) *$/.test(line) && line.trim().startsWith(opening.match(FENCE)[2]);
const isNumbered = (line) => /\d/.test(line.match(ITEM)[2]);
const isSibling = (first, line) =>
  ITEM.test(line) && !RULE.test(line) && indentOf(line) < indentOf(first) + 2 && isNumbered(line) === isNumbered(first);
const dedent = (line, most) => line.slice(Math.min(most, indentOf(line)));

const paragraph = (lines) => el("p", { dir: "auto" }, spansIn(lines.map((line) => line.trim()).join("\n")));
const quote = (lines, depth) =>
  el(
    "blockquote",
    {},
    innerBlocks(
      lines.map((line) => line.replace(QUOTE, "")),
      depth,
    ),
  );

function heading([line]) {
  const [, marks, text] = line.match(HEADING);
  return el(`h${Math.min(marks.length + 1, 6)}`, { dir: "auto" }, spansIn(text));
}

function codeBlock([opening, ...lines]) {
  if (lines.length && closesFence(opening, lines.at(-1))) lines.pop();
  const code = lines.map((line) => dedent(line, indentOf(opening))).join("\n");
  const copy = button(".quiet", "Copy", () =>
    navigator.clipboard.writeText(code).then(() => (copy.textContent = "Copied")),
  );
  const caption = el("figcaption", {}, el("span", {}, opening.match(FENCE)[3].trim()), navigator.clipboard && copy);
  return el("figure.code", {}, caption, el("pre", { tabIndex: 0 }, el("code", {}, code)));
}

function list(lines, depth) {
  const items = [];
  let width = 0;
  for (const line of lines) {
    if (isSibling(lines[0], line) || !items.length) {
      width = line.match(ITEM)[0].length;
      items.push([
        line
          .slice(width)
          .replace(/^\[ \] /, "☐ ")
          .replace(/^\[x\] /i, "☑ "),
      ]);
    } else items.at(-1).push(dedent(line, width));
  }
  const children = items.map((item) => el("li", {}, innerBlocks(item, depth)));
  return isNumbered(lines[0]) ? el("ol", { start: parseInt(lines[0]) }, children) : el("ul", {}, children);
}

function table([head, rule, ...rows]) {
  const sides = cellsIn(rule).map((cell) => (!cell.endsWith(":") ? "" : cell.startsWith(":") ? ".center" : ".right"));
  const cell = (tag, text, index) => el(tag + (sides[index] ?? ""), {}, spansIn(text.replaceAll("\\|", "|")));
  const row = (tag, line) =>
    el(
      "tr",
      {},
      cellsIn(line).map((text, index) => cell(tag, text, index)),
    );
  const body = el(
    "tbody",
    {},
    rows.map((line) => row("td", line)),
  );
  return el("div.table", { tabIndex: 0 }, el("table", {}, el("thead", {}, row("th", head)), body));
}

function spansIn(text, depth = 0) {
  const nodes = [];
  let done = 0;
  for (const match of depth < DEEPEST ? text.matchAll(SPAN) : []) {
    nodes.push(
      text.slice(done, match.index),
      span(match.groups, (inner) => spansIn(inner, depth + 1)),
    );
    done = match.index + match[0].length;
  }
  return [...nodes, text.slice(done)];
}

function span({ escaped, code, image, label, target, enclosed, bare, mark, marked, lines, lined, newline }, within) {
  if (escaped) return escaped;
  if (newline) return el("br");
  if (code) return el("code", {}, code.replace(/^ (.*) $/, "$1"));
  if (enclosed ?? bare) return link(enclosed ?? bare, enclosed ?? bare);
  if (image) return link(target, label ? `Image: ${label}` : "Image");
  if (label !== undefined) return link(target, label ? within(label) : target);
  const [marks, inner] = [mark ?? lines, within(marked ?? lined)];
  if (marks === "~~") return el("del", {}, inner);
  return el(marks.length > 1 ? "strong" : "em", {}, marks.length === 3 ? el("em", {}, inner) : inner);
}
