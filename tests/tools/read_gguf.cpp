// Shows the end-to-end tests what is read from a GGUF.
//
//   read_gguf values FILE       prints the values of its tensors as float32, in the order of their names
//   read_gguf tokenizer FILE    prints its tokenizer as a tokenizer.json
//   read_gguf config FILE       prints its settings as a config.json

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "weights/gguf/layouts.hpp"
#include "weights/gguf/model.hpp"
#include "weights/gguf/vocabulary.hpp"

int main(int argc, char** argv) try {
  using namespace lockstep;
  if (argc != 3) throw bad_input("Usage: read_gguf values|tokenizer|config FILE");
  const gguf::Container container = gguf::read_file_alone(argv[2]);
  if (std::string_view(argv[1]) == "tokenizer") {
    std::cout << gguf::tokenizer_document(container.metadata, argv[2]).raw();
    return 0;
  }
  if (std::string_view(argv[1]) == "config") {
    std::cout << gguf::translate(container).config.raw();
    return 0;
  }
  for (const auto& [name, tensor] : container.tensors) {
    const Weight weight = gguf::as_stored(tensor);
    std::vector<float> values(weight.rows() * weight.width());
    weight.read_all(values, 2);
    std::cout << bytes_of(values);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
