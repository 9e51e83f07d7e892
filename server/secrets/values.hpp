#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Finds the secrets in sensitive files and variables. It goes by names, URLs and the look of a
/// word rather than by any one syntax, so it serves dotenv, shell, INI, JSON, YAML, HCL, netrc and
/// PEM alike. Ordinary values, such as ports, hosts, paths and plain words, are left out.
namespace lockstep::secrets {

/// Whether a variable or a setting of this name is meant to hold a secret.
bool isSecretName(std::string_view name);

/// Those in a sensitive file.
std::vector<std::string> valuesInFile(std::string_view text);
/// Those in a variable: the value if its name is secret, and what `credentialsIn` finds.
std::vector<std::string> valuesInVariable(std::string_view name, std::string_view value);
/// The passwords and tokens in the text's URLs, connection strings and HTTP headers, however weak.
std::vector<std::string> credentialsIn(std::string_view text);
/// Whether it can be redacted wherever it occurs without garbling ordinary text.
bool isDistinctive(std::string_view value);

/// The names that a dotenv file sets, in order.
std::vector<std::string> variableNames(std::string_view text);

/// An `.npmrc` or a `.yarnrc.yml` without the lines that hold, or might hold, a credential.
std::string withoutCredentialLines(std::string_view text);

}  // namespace lockstep::secrets
