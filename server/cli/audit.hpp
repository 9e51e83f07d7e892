#pragma once

#include <optional>
#include <string>

#include "server/config/paths.hpp"

/// `lockstep audit`. Each returns the exit code. A `subject` is a session's id or an exported file.
namespace lockstep::cli {

/// `audit show SUBJECT`
int runAuditShow(const config::Paths& paths, const std::string& subject);

struct AuditVerifyOptions {
  std::string subject;
  /// `--head HASH`: a hash noted earlier, which the chain must reach.
  std::optional<std::string> head;
  /// `--against FILE`: an export, all of whose events the chain must hold.
  std::optional<std::string> against;
  /// `--key FILE`: the public key to check an export with, if not this machine's.
  std::optional<std::string> key;
};

int runAuditVerify(const config::Paths& paths, const AuditVerifyOptions& options);

struct AuditExportOptions {
  std::string sessionId;
  /// `--output FILE`, or `-` for standard output. By default `ID.audit.jsonl`.
  std::optional<std::string> output;
  /// `--key FILE`: the private key to sign with, if not this machine's.
  std::optional<std::string> key;
};

int runAuditExport(const config::Paths& paths, const AuditExportOptions& options);

}  // namespace lockstep::cli
