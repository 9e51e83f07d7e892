#pragma once

#include <map>
#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "server/model/facts.hpp"

/// Reads facts from what others publish. A value that is missing or absurd is left unknown.
namespace lockstep::model {

struct ListedModel {
  /// The provider's own name for it.
  std::string name;
  /// Local servers each put a word of their own here.
  std::string owner;
  Facts facts;
};

/// The entries of a provider's `/models`, or of LM Studio's own list.
std::vector<ListedModel> readModelList(const Json& answer);

/// llama.cpp's `/props`.
Facts readLlamaProperties(const Json& answer);
/// Ollama's `/api/ps`, which has only the models that are loaded.
Facts readOllamaRunning(const Json& answer, const std::string& model);
/// Ollama's `/api/show`.
Facts readOllamaDetails(const Json& answer);

/// The models of these providers that can call tools, by "provider/model", from models.dev.
std::map<std::string, Facts> readModelsDev(const Json& answer,
                                           const std::vector<std::string>& providers);

/// Ollama lists "qwen3" as "qwen3:latest".
bool namesModel(const std::string& listed, const std::string& model);

}  // namespace lockstep::model
