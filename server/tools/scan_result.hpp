#pragma once

#include "server/call/result_text.hpp"
#include "workspace/scan/scan.hpp"

/// The results of `search` and `list_files`.
namespace lockstep::tools {

/// Keeps the first hits, as many as `presentScan` can show in `resultBytes`.
Json scanResult(const workspace::ScanResult& found, workspace::Query::Output output,
                size_t resultBytes, std::string_view pattern = {});

/// Matches are grouped by file, as ripgrep shows them. `nothing` stands for an empty result.
void presentScan(call::ResultText& text, std::string_view nothing);

}  // namespace lockstep::tools
