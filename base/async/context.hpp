#pragma once

#include <asio/io_context.hpp>

namespace lockstep::async {

/// The asio context behind the loop. For this folder only.
asio::io_context& context();

}  // namespace lockstep::async
