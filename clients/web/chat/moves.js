/** @import { LoggedChange } from "./protocol.js" */

/**
 * The server lists a moved file under both names. This keeps the new one, and gives it the digest
 * that the file had under the old as `movedBefore`.
 * @template {LoggedChange} Change
 * @param {Change[]} changes
 * @returns {(Change & { movedBefore?: string | null })[]}
 */
export function joinMoves(changes) {
  const digests = new Map(changes.map(({ path, before }) => [path, before]));
  const sources = new Set(changes.map(({ from }) => from));
  return changes
    .filter(({ path, after }) => after ?? !sources.has(path))
    .map((change) => ({ ...change, movedBefore: digests.get(change.from ?? "") }));
}
