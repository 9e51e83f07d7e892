import { parseDiff, renderLines, renderStats } from "./diff.js";
import { button, element, folded, icon, whenLoaded } from "./dom.js";
import { count, unmasked } from "./words.js";

/** @import { FileDiff } from "./diff.js" */
/** @import { ChatHost } from "./host.js" */
/** @import { LongText } from "./protocol.js" */

const filesListed = 50;

/**
 * What a turn changed, with the ways to review and undo it.
 * @param {string} turnId
 * @param {LongText} diff
 * @param {ChatHost} host
 */
export function renderChanges(turnId, diff, host) {
  const { review } = host;
  /** @param {FileDiff} file */
  const renderRow = ({ path, lines }) => {
    const label = [element("span", "path", unmasked(path)), renderStats(lines)];
    if (!review) return folded("changed", label, () => renderLines(lines));
    return button("changed", () => review(turnId, path), icon("file"), ...label);
  };
  return whenLoaded(diff, host, (text) => {
    const files = parseDiff(text);
    const head = element(
      "div",
      "changes-head",
      element("strong", "", `${count(files.length, "file")} changed`),
      review && button("secondary", () => review(turnId), "Review"),
      button("secondary drives", () => host.undo(turnId), "Undo"),
    );
    const rest = files.slice(filesListed);
    const renderRest = () => element("div", "", ...rest.map(renderRow));
    const more = rest.length > 0 && folded("changed", [`${rest.length} more`], renderRest);
    return element(
      "section",
      "changes card",
      head,
      ...files.slice(0, filesListed).map(renderRow),
      more,
    );
  });
}
