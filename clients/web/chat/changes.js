import { diffLinesOf, renderLines, renderStats } from "./diff.js";
import { button, element, folded, icon, whenLoaded } from "./dom.js";
import { count, nameOf, noteOn } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { ChangedFile, EventData } from "./protocol.js" */

const filesListed = 50;

/**
 * @param {string} diff A turn's.
 * @param {ChangedFile} file
 */
function renderPart(diff, { diffLines, status, added, removed }) {
  if (diffLines)
    return renderLines(
      diffLinesOf(
        diff
          .split("\n")
          .slice(...diffLines)
          .join("\n"),
      ),
    );
  const unchanged = status === "moved" && added + removed === 0;
  return element(
    "p",
    "muted",
    unchanged ? "Only its name changed." : "The diff is too large to show.",
  );
}

/**
 * What a turn changed, with the ways to review and undo it.
 * @param {string} turnId
 * @param {EventData["turn.finished"]} ending
 * @param {ChatHost} host
 */
export function renderChanges(turnId, { diff, files = [], moreFiles = 0 }, host) {
  const { review } = host;
  /** @param {ChangedFile} file */
  const renderRow = (file) => {
    const label = [
      element("span", "path", nameOf(file)),
      element("span", "muted", noteOn(file)),
      renderStats(file),
    ];
    if (review) return button("changed", () => review(turnId, file.path), icon("file"), ...label);
    return folded("changed", label, () => whenLoaded(diff, host, (text) => renderPart(text, file)));
  };
  const total = files.length + moreFiles;
  const head = element(
    "div",
    "changes-head",
    element("strong", "", `${total > 0 ? count(total, "file") : "Files"} changed`),
    review && button("secondary", () => review(turnId), "Review"),
    button("secondary drives", () => host.undo(turnId), "Undo"),
  );
  const unlisted = moreFiles > 0 && element("p", "muted", `And ${count(moreFiles, "other")}`);
  const renderRest = () => element("div", "", ...files.slice(filesListed).map(renderRow), unlisted);
  return element(
    "section",
    "changes card",
    head,
    ...files.slice(0, filesListed).map(renderRow),
    total > filesListed && folded("changed", [`${total - filesListed} more`], renderRest),
  );
}
