// Shows the end-to-end tests what the tokenizer does.
//
//   tokenize FILE|FOLDER THREADS PIECE_SIZE < TEXTS.json
//
// reads a JSON list of texts, and prints {"digest": ..., "bos": ..., "libraries": ..., "has_seams": ...,
// "first_seams": [...], "ids": [[...], ...]}.

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "tokenizer/encoder.hpp"

int main(int argc, char** argv) try {
  using namespace lockstep;
  if (argc != 4) throw bad_input("Usage: tokenize FILE|FOLDER THREADS PIECE_SIZE < TEXTS.json");
  const Tokenizer tokenizer(read_saved_tokenizer(tokenizer_files_at(argv[1])));

  nlohmann::json ids = nlohmann::json::array();
  nlohmann::json first_seams = nlohmann::json::array();
  for (const Field& text : read_json("/dev/stdin").items()) {
    first_seams.push_back(tokenizer.find_seam(text.string(), 0));
    Encoder encoder(tokenizer, std::stoi(argv[2]), std::stoul(argv[3]));
    encoder.add(text.string());
    ids.push_back(std::move(encoder).finish());
  }
  const auto bos = tokenizer.bos();
  std::cout << nlohmann::json{{"digest", tokenizer.digest()},
                              {"bos", bos ? nlohmann::json(*bos) : nlohmann::json()},
                              {"libraries", tokenizer_libraries()},
                              {"has_seams", tokenizer.has_seams()},
                              {"first_seams", std::move(first_seams)},
                              {"ids", std::move(ids)}}
                   .dump()
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
