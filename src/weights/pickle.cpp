// LibTorch's unpickler runs no code from a file, but it trusts one: it takes any integer for a dtype, sizes
// its memo by any index, and nests without limit. So the pickle is first run on types in place of values. A
// type is a letter, or a tuple's letters in brackets:
//
//   i  integer     s  string     b  boolean     I  tuple of integers      T  type of a storage
//   S  storage     t  tensor     0  empty dict  1, 2, 3  dict of that depth
//   O  OrderedDict               F  _rebuild_tensor_v2                    P  _rebuild_parameter
//
// It also lacks some things that Python writes, which are rewritten on the way: an OrderedDict with items,
// its attributes and a Parameter's, and short forms of large numbers. The opcodes are those of Python's
// pickletools, at protocol 2.

#include "weights/pickle.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/escape.hpp"

namespace lockstep {
namespace {

class PickleScreen {
 public:
  PickleScreen(std::string_view pickle, std::string source) : rest_(pickle), source_(std::move(source)) {}

  std::string run() && {
    if (next(2) != "\x80\x02")
      throw refusal("it is not of pickle's protocol 2, which is torch.save's default");
    for (char opcode = 0; opcode != '.'; previous_ = opcode) {
      start_ = passed_.size();
      if (stack_.size() == 1 && marks_.empty()) alone_until_ = start_;
      opcode = next(1).front();
      step(opcode);
    }
    if (stack_.size() != 1 || !marks_.empty() || !is_dict(stack_.front())) throw refusal("it holds no dict");
    return std::move(passed_);
  }

 private:
  void step(char opcode) {
    // clang-format off
    switch (opcode) {
      case '.': break;
      case 'K': integer(1); break;
      case 'M': integer(2); break;
      case 'J': integer(4); break;
      case '\x8a': long_integer(); break;
      case '\x88': case '\x89': stack_.emplace_back("b"); break;
      case 'X': next(number(4)); stack_.emplace_back("s"); break;
      case 'c': global(); break;
      case '}': stack_.emplace_back("0"); break;
      case '(': marks_.push_back(stack_.size()); break;
      case 't': tuple(since_mark()); break;
      case ')': tuple(0); break;
      case '\x85': tuple(1); break;
      case '\x86': tuple(2); break;
      case '\x87': tuple(3); break;
      case 'q': remember(number(1)); break;
      case 'r': remember(number(4)); break;
      case 'h': recall(number(1)); break;
      case 'j': recall(number(4)); break;
      case 's': set_items(2); break;
      case 'u': set_items(since_mark()); break;
      case 'Q': apply(1); break;
      case 'R': apply(2); break;
      case 'b': drop_attributes(); break;
      default: throw refusal(fmt::format("it has pickle's opcode {:#04x}", static_cast<unsigned char>(opcode)));
    }
    // clang-format on
  }

  std::string_view next(size_t count) {
    if (count > rest_.size()) throw refusal("it is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    passed_ += bytes;
    return bytes;
  }

  std::uint64_t number(size_t size) { return first_word(std::string(next(size)).append(kWordBytes, '\0')); }

  void integer(size_t size) {
    const std::uint64_t value = number(size);
    if (size > 2 && value >> (8 * size - 1) != 0) throw refusal("it has a negative number");
    stack_.emplace_back("i");
  }

  /// Python writes a size or an offset of 2^31 or more in as few bytes as it can, and LibTorch reads only 8.
  void long_integer() {
    const size_t size = number(1);
    if (size < 4 || size > kWordBytes) throw refusal("it has a number that is no size");
    passed_.back() = kWordBytes;
    integer(size);
    passed_.append(kWordBytes - size, '\0');
  }

  void global() {
    static const std::map<std::string, std::string> types = {{"collections OrderedDict", "O"},
                                                             {"torch._utils _rebuild_tensor_v2", "F"},
                                                             {"torch._utils _rebuild_parameter", "P"},
                                                             {"torch FloatStorage", "T"},
                                                             {"torch HalfStorage", "T"},
                                                             {"torch BFloat16Storage", "T"},
                                                             {"torch DoubleStorage", "T"},
                                                             {"torch LongStorage", "T"},
                                                             {"torch IntStorage", "T"},
                                                             {"torch ShortStorage", "T"},
                                                             {"torch CharStorage", "T"},
                                                             {"torch ByteStorage", "T"},
                                                             {"torch BoolStorage", "T"}};
    const auto line = [&] {
      const std::string_view text = next(rest_.find('\n'));
      next(1);
      return text;
    };
    const std::string_view module = line();
    std::string_view name = line();
    if (name == "_rebuild_parameter_with_state") {  // Its last argument, the attributes, is then passed over.
      name = "_rebuild_parameter";
      passed_.replace(start_, std::string::npos, fmt::format("c{}\n{}\n", module, name));
    }
    const auto found = types.find(fmt::format("{} {}", module, name));
    if (found == types.end())
      throw refusal(
          fmt::format("it needs {}.{}", printable(module.substr(0, 80)), printable(name.substr(0, 80))));
    push_named(found->second);
  }

  /// The class OrderedDict is passed on as a new dict, and its call as nothing.
  void push_named(const std::string& type) {
    if (type == "O") passed_.replace(start_, std::string::npos, "}");
    stack_.push_back(type);
  }

  size_t since_mark() {
    if (marks_.empty()) throw malformed();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  /// The last types, in order. They never reach below a mark.
  std::vector<std::string> pop(size_t count) {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) throw malformed();
    std::vector<std::string> types(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return types;
  }

  std::string pop_joined(size_t count) {
    std::string joined;
    for (const std::string& type : pop(count)) joined += type;
    return joined;
  }

  void tuple(size_t count) {
    constexpr size_t longest = 32;  // This bounds the dimensions, and the depth too.
    const std::string items = pop_joined(count);
    if (items.size() > longest) throw malformed();
    stack_.push_back(items.find_first_not_of('i') == std::string::npos ? "I" : "(" + items + ")");
  }

  void remember(std::uint64_t index) {
    if (stack_.empty() || index != memo_.size()) throw malformed();
    memo_.push_back(stack_.back());
  }

  /// A dict may have changed since it was remembered, and could be made to hold itself.
  void recall(std::uint64_t index) {
    if (index >= memo_.size() || memo_[index].find_first_of("0123") != std::string::npos) throw malformed();
    push_named(memo_[index]);
  }

  void set_items(size_t count) {
    const std::vector<std::string> items = pop(count);
    std::string dict = pop_joined(1);
    if (!is_dict(dict) || count % 2 != 0) throw malformed();
    for (size_t i = 0; i < count; i += 2) {
      const std::string& value = items[i + 1];
      if (items[i] != "s" || value.size() != 1 || value == "O") throw malformed();
      dict[0] = std::max(dict[0], is_dict(value) ? static_cast<char>(value[0] + 1) : '1');
      if (!is_dict(dict)) throw malformed();
    }
    stack_.push_back(dict);
  }

  /// The call of a function, or the loading of a storage.
  void apply(size_t count) {
    static const std::map<std::pair<size_t, std::string>, std::string> results = {{{1, "(sTssi)"}, "S"},
                                                                                  {{2, "OI"}, "0"},
                                                                                  {{2, "F(SiIIb0)"}, "t"},
                                                                                  {{2, "P(tb0)"}, "t"},
                                                                                  {{2, "P(tb01)"}, "t"}};
    const auto found = results.find({count, pop_joined(count)});
    if (found == results.end()) throw malformed();
    if (found->second == "0") {
      if (previous_ != ')') throw malformed();
      passed_.resize(start_ - 1);
    }
    stack_.push_back(found->second);
  }

  /// A state dict's _metadata comes last, and holds only its modules' versions.
  void drop_attributes() {
    if (stack_.size() != 2 || !rest_.starts_with('.'))
      throw refusal("it has a state dict inside another dict");
    if (!is_dict(pop_joined(1))) throw malformed();
    passed_.resize(alone_until_);
  }

  static bool is_dict(const std::string& type) {
    return type.size() == 1 && type[0] >= '0' && type[0] <= '3';
  }

  Error malformed() const { return refusal("it holds something else, or is damaged"); }

  Error refusal(std::string_view reason) const {
    return bad_input("{} is not a state dict of plain tensors: {}. Save the model as safetensors.", source_,
                     reason);
  }

  std::string_view rest_;
  std::string source_;
  std::string passed_;
  size_t start_ = 0;        ///< Of this instruction, in `passed_`.
  size_t alone_until_ = 0;  ///< The last place there at which the stack had one item.
  char previous_ = 0;       ///< The opcode before this one.
  std::vector<std::string> stack_;
  std::vector<size_t> marks_;
  std::vector<std::string> memo_;
};

}  // namespace

std::string screen_pickle(std::string_view pickle, const std::string& source) {
  return PickleScreen(pickle, source).run();
}

}  // namespace lockstep
