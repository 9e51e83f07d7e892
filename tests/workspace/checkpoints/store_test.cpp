#include "workspace/checkpoints/store.hpp"

#include <doctest/doctest.h>

#include <chrono>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "tests/support/scratch.hpp"

namespace lockstep::checkpoints {
namespace {

TEST_CASE("the store drops what was least recently used once it is over its limit") {
  const testing::Scratch folder;
  Store store(folder.path(), 100'000);
  std::vector<std::string> digests;
  const auto start = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  for (const char letter : std::string("abcd")) {
    digests.push_back(store.put(std::string(20'000, letter)));
    std::filesystem::last_write_time(folder / "objects" / digests.back(),
                                     start + std::chrono::seconds(letter));
  }
  store.prune();
  CHECK(store.has(digests[0]));

  // Another server adds to the same total.
  Store other(folder.path(), 100'000);
  digests.push_back(other.put(std::string(20'000, 'e')));
  other.prune();
  std::string left;
  for (const std::string& digest : digests) left += store.get(digest).value_or("-").front();
  CHECK(left == "a--de");
}

TEST_CASE("damaged content is never served, and is mended by the next put") {
  const testing::Scratch folder;
  Store store(folder.path(), 100'000);
  const std::string digest = store.put("right");
  folder.write(Path("objects") / digest, "wrong");
  CHECK_FALSE(store.get(digest).has_value());
  store.put("right");
  CHECK(store.get(digest) == "right");
  CHECK_FALSE(store.get("../format").has_value());
}

TEST_CASE("a store in a newer format is refused") {
  const testing::Scratch folder;
  folder.write("format", "2\n");
  Store store(folder.path(), 100'000);
  CHECK(testing::failureOf([&] { store.put("x"); }).starts_with("unsupported: The checkpoints"));
}

TEST_CASE("the spool reuses space without mixing pieces, and leaves no file") {
  const testing::Scratch folder;
  const auto spool = std::make_shared<Spool>(folder.path(), 2000);
  std::vector<std::pair<std::shared_ptr<const Spool::Piece>, std::string>> held(20);
  std::mt19937 random(3);
  for (int round = 0; round < 2000; ++round) {
    auto& [piece, bytes] = held[random() % held.size()];
    if (piece) REQUIRE(piece->read() == bytes);
    bytes = std::string(random() % 90, static_cast<char>(round));
    piece = spool->add(bytes);
    REQUIRE(piece);
  }
  CHECK(spool->add(std::string(2000, 'x')) == nullptr);
  held.clear();
  CHECK(spool->bytesUsed() == 0);
  CHECK(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace lockstep::checkpoints
