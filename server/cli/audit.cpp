#include "server/cli/audit.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>
#include <vector>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/audit/account.hpp"
#include "server/audit/trail.hpp"
#include "server/cli/session_choice.hpp"

namespace lockstep::cli {
namespace {

using audit::describeDamage;
using audit::Findings;
using audit::Key;
using audit::Trail;

void printAudit(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

/// A whole id comes first, so that a file of the same name cannot stand in for it.
Trail openTrail(const config::Paths& paths, const std::string& subject) {
  try {
    return Trail::ofSession(paths, subject);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
  }
  std::error_code error;
  if (std::filesystem::exists(subject, error) && !std::filesystem::is_directory(subject, error))
    return Trail::ofExport(subject);
  return Trail::ofSession(paths, completeSessionId(paths, subject));
}

Key trustedKey(const config::Paths& paths, const std::optional<std::string>& file) {
  if (!file && !std::filesystem::exists(Key::publicFile(paths))) {
    throw Failure(Fault::notFound,
                  "There is no key to check this export with. Pass the exporter's public key with "
                  "--key.");
  }
  return Key::readPublic(file ? Path(*file) : Key::publicFile(paths));
}

int reportFindings(const Findings& findings) {
  printAudit(findings.verdict() + "\n");
  return findings.progress.damage ? 1 : 0;
}

/// The hash of each event of an export that is signed and whole.
std::vector<std::string> signedHashes(const Trail& trail, const Path& file, const Key& key) {
  trail.requireSignedBy(key);
  std::vector<std::string> hashes;
  const Findings findings =
      trail.check([&](const events::Event&, std::string_view hash) { hashes.emplace_back(hash); });
  if (const auto& damage = findings.progress.damage) {
    throw Failure(Fault::ioError,
                  fmt::format("{} is itself damaged; {}", file.string(), describeDamage(*damage)));
  }
  return hashes;
}

Findings checkAgainst(const Trail& trail, const std::optional<std::string>& head,
                      const std::vector<std::string>& expected) {
  if (!head && expected.empty()) return trail.check();
  bool reachedHead = !head;
  std::optional<journal::Damage> differs;
  Findings findings = trail.check([&](const events::Event& event, std::string_view hash) {
    reachedHead = reachedHead || hash == head;
    const auto index = static_cast<size_t>(event.seq - 1);
    if (!differs && index < expected.size() && hash != expected[index]) {
      differs = {event.seq, "it is not the event that was exported"};
    }
  });
  std::optional<journal::Damage>& damage = findings.progress.damage;
  const int64_t next = findings.progress.chain.length + 1;
  if (differs) {
    damage = differs;
  } else if (!damage && static_cast<size_t>(next) <= expected.size()) {
    damage = {next, fmt::format("the tail was cut: the export has {} events", expected.size())};
  } else if (!damage && !reachedHead) {
    damage = {next, "the chain never reaches that head: its tail was cut, or it was rebuilt"};
  }
  return findings;
}

void writeExport(const Trail& trail, const Findings& findings, const Key& key, const Path& file) {
  const Path staged = file.string() + "." + randomHex(4) + ".part";
  try {
    const Fd fd = openFile(staged, O_WRONLY | O_CREAT | O_EXCL);
    trail.exportTo(fd.get(), findings, key);
    syncToDisk(fd.get(), file.native());
    if (::rename(staged.c_str(), file.c_str()) != 0)
      throwSystemError("Cannot write " + file.string());
  } catch (const Failure&) {
    ::unlink(staged.c_str());
    throw;
  }
}

}  // namespace

int runAuditShow(const config::Paths& paths, const std::string& subject) {
  const Trail trail = openTrail(paths, subject);
  audit::Account account;
  const Trail::Visitor tell = [&](const events::Event& event, std::string_view) {
    if (std::ferror(stdout) == 0) printAudit(account.tell(event));
  };
  const Findings findings = trail.check(tell, [&](const audit::Link& link) {
    printAudit(account.beginLinked(link));
    return Trail::Visitor(tell);
  });
  printAudit("\n" + account.totals());
  if (trail.seal())
    printAudit("The signature was not checked. `lockstep audit verify` does that.\n");
  return reportFindings(findings);
}

int runAuditVerify(const config::Paths& paths, const AuditVerifyOptions& options) {
  const auto head = options.head ? std::optional(asciiLower(*options.head)) : std::nullopt;
  if (head && !isDigest(*head)) {
    throw Failure(Fault::invalidArguments, "--head takes a whole hash: 64 hex digits.");
  }
  Trail trail = openTrail(paths, options.subject);
  const std::optional<audit::Seal>& seal = trail.seal();
  if (options.key && !seal && !options.against) {
    throw Failure(Fault::invalidArguments,
                  "A session's log is not signed, so --key has nothing to check. Name an export.");
  }
  if (seal) trail.requireSignedBy(trustedKey(paths, options.key));
  std::vector<std::string> expected;
  if (options.against) {
    const Key key = trustedKey(paths, options.key);
    const Trail exported = Trail::ofExport(*options.against);
    expected = signedHashes(exported, *options.against, key);
    trail.expectLinkedLogsOf(exported.seal().value());
  }

  const int code = reportFindings(checkAgainst(trail, head, expected));
  if (code == 0 && seal) {
    printAudit(printable(fmt::format("Session {}, exported {}, signed by {}\n", seal->log.sessionId,
                                     seal->exportedAt, seal->publicKey)));
  }
  return code;
}

int runAuditExport(const config::Paths& paths, const AuditExportOptions& options) {
  const std::string sessionId = completeSessionId(paths, options.sessionId);
  const Trail trail = Trail::ofSession(paths, sessionId);
  const Findings findings = trail.check();
  if (const auto& damage = findings.progress.damage) {
    throw Failure(Fault::ioError, "A damaged log is not signed; " + describeDamage(*damage));
  }
  const Key key = options.key ? Key::readPrivate(*options.key) : Key::ofThisUser(paths);
  const Path file = options.output.value_or(sessionId + ".audit.jsonl");
  std::error_code error;
  if (file == "-") {
    trail.exportTo(STDOUT_FILENO, findings, key);
  } else if (std::filesystem::is_other(file, error) || std::filesystem::is_symlink(file, error)) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is not a plain file. For standard output, use "
                              "--output -.",
                              file.string()));
  } else {
    writeExport(trail, findings, key, file);
    printAudit(printable(file.string()) + "\n");
  }
  const std::string publicKey = options.key ? key.publicHex() : Key::publicFile(paths).string();
  fmt::print(stderr, "Signed {} events, head {}\nPublic key: {}\n", findings.progress.chain.length,
             findings.progress.chain.head, printable(publicKey));
  return 0;
}

}  // namespace lockstep::cli
