// The decoders of GGUF's block types.
//
// A block is small integers, in groups that each have a scale and maybe an offset. So each decoder unpacks
// the integers into bytes, and then scales them a group at a time. Both are short loops of a fixed length,
// which the compiler vectorises. The floating-point operations are those of the gguf package, in its order,
// and each is rounded to float32 on its own.
//
// Each struct is a block as it lies in the file, with `d` the block's scale and `m` that of its offsets.

#include "weights/gguf/blocks.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace lockstep::gguf {
namespace {

#include "gguf_codebooks.inc"

template <size_t N>
using Bytes = std::array<std::uint8_t, N>;
template <size_t N>
using Levels = std::array<std::int8_t, N>;

/// Blocks are not aligned.
template <typename Value>
Value load(const void* at) {
  Value value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

/// It has no branch, and no arithmetic on subnormal numbers, which a process may have set to be flushed.
float from_half(std::uint16_t bits) {
  const std::int32_t magnitude = bits & 0x7FFF;
  const std::int32_t special = -static_cast<std::int32_t>(magnitude >= 0x7C00);
  const std::int32_t tiny = -static_cast<std::int32_t>(magnitude < 0x400);
  const std::int32_t normal = (magnitude << 13) + (112 << 23) + (special & 112 << 23);
  const auto subnormal = std::bit_cast<std::int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((tiny & subnormal) | (~tiny & normal) | (bits & 0x8000) << 16);
}

struct Half {
  Bytes<2> bytes;
  operator float() const { return from_half(load<std::uint16_t>(&bytes)); }
};

// A loop that is unrolled before the vectoriser sees it stays scalar, hence each "unroll 1".

template <int N>
void scale(const std::int8_t* __restrict q, float d, float* __restrict out) {
#pragma GCC unroll 1
  for (int i = 0; i < N; ++i) out[i] = d * static_cast<float>(q[i]);
}

template <int N>
void scale(const std::int8_t* __restrict q, float d, float offset, float* __restrict out) {
#pragma GCC unroll 1
  for (int i = 0; i < N; ++i) out[i] = d * static_cast<float>(q[i]) + offset;
}

/// Adds fields of `Bits` bits to `q`, each times `weight`. Every run of `Run` bytes holds the lowest fields
/// of `Run` values, then the next fields of the next `Run` values, and so on.
template <int Bits, int Run, size_t N>
void add_fields(const Bytes<N>& bytes, int weight, std::int8_t* __restrict q) {
  for (size_t run = 0; run < N; run += Run) {
#pragma GCC unroll 8
    for (int shift = 0; shift < 8; shift += Bits, q += Run) {
#pragma GCC unroll 1
      for (int i = 0; i < Run; ++i) {
        const std::uint8_t field = bytes[run + i] >> shift & ((1 << Bits) - 1);
        q[i] = static_cast<std::int8_t>(q[i] + field * weight);
      }
    }
  }
}

/// The same fields, each plus `start`.
template <int Bits, int Run, size_t N>
Levels<N * 8 / Bits> fields(const Bytes<N>& bytes, std::int8_t start = 0) {
  Levels<N * 8 / Bits> q;
  q.fill(start);
  add_fields<Bits, Run>(bytes, 1, q.data());
  return q;
}

/// Field `i` of a stream of fields.
template <int Bits, size_t N>
int field(const Bytes<N>& bytes, int i) {
  return bytes[i * Bits / 8] >> (i * Bits % 8) & ((1 << Bits) - 1);
}

constexpr std::uint64_t kEachByte = 0x0101010101010101;

/// For a byte, a word whose bytes are its bits.
constexpr auto kSpread = [] {
  std::array<std::uint64_t, 256> words{};
  for (size_t byte = 0; byte < words.size(); ++byte) {
    for (int bit = 0; bit < 8; ++bit) words[byte] |= (byte >> bit & 1) << 8 * bit;
  }
  return words;
}();

/// A stream of bits, each as a byte.
template <size_t N>
Levels<8 * N> bits_of(const Bytes<N>& bytes) {
  Levels<8 * N> q;
  for (size_t i = 0; i < N; ++i) std::memcpy(&q[8 * i], &kSpread[bytes[i]], 8);
  return q;
}

struct F32 {
  static constexpr int kValues = 1;
  Bytes<4> bytes;
  void decode(float* out) const { *out = load<float>(&bytes); }
};

struct F16 {
  static constexpr int kValues = 1;
  Half value;
  void decode(float* out) const { *out = value; }
};

struct BF16 {
  static constexpr int kValues = 1;
  Bytes<2> bytes;
  void decode(float* out) const {
    *out = std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(&bytes)} << 16);
  }
};

// The types with one scale to a block.

struct Q1_0 {
  static constexpr int kValues = 128;
  Half d;
  Bytes<16> signs;
  void decode(float* out) const {
    auto q = bits_of(signs);
    for (std::int8_t& level : q) level = static_cast<std::int8_t>(2 * level - 1);
    scale<kValues>(q.data(), d, out);
  }
};

struct Q2_0 {
  static constexpr int kValues = 64;
  Half d;
  Bytes<16> low;
  void decode(float* out) const {
    static constexpr auto kFours = [] {
      std::array<Levels<4>, 256> fours{};
      for (int byte = 0; byte < 256; ++byte) {
        for (int i = 0; i < 4; ++i) fours[byte][i] = static_cast<std::int8_t>((byte >> 2 * i & 3) - 1);
      }
      return fours;
    }();
    Levels<kValues> q;
    for (size_t i = 0; i < low.size(); ++i) std::memcpy(&q[4 * i], &kFours[low[i]], 4);
    scale<kValues>(q.data(), d, out);
  }
};

struct Q4_0 {
  static constexpr int kValues = 32;
  Half d;
  Bytes<16> low;
  void decode(float* out) const { scale<kValues>(fields<4, 16>(low, -8).data(), d, out); }
};

struct Q4_1 {
  static constexpr int kValues = 32;
  Half d, m;
  Bytes<16> low;
  void decode(float* out) const { scale<kValues>(fields<4, 16>(low).data(), d, m, out); }
};

Levels<32> five_bits(const Bytes<4>& high, const Bytes<16>& low, std::int8_t start) {
  auto q = fields<4, 16>(low, start);
  const auto top = bits_of(high);
  for (size_t i = 0; i < q.size(); ++i) q[i] = static_cast<std::int8_t>(q[i] + 16 * top[i]);
  return q;
}

struct Q5_0 {
  static constexpr int kValues = 32;
  Half d;
  Bytes<4> high;
  Bytes<16> low;
  void decode(float* out) const { scale<kValues>(five_bits(high, low, -16).data(), d, out); }
};

struct Q5_1 {
  static constexpr int kValues = 32;
  Half d, m;
  Bytes<4> high;
  Bytes<16> low;
  void decode(float* out) const { scale<kValues>(five_bits(high, low, 0).data(), d, m, out); }
};

struct Q8_0 {
  static constexpr int kValues = 32;
  Half d;
  Levels<32> q;
  void decode(float* out) const { scale<kValues>(q.data(), d, out); }
};

struct TQ1_0 {
  static constexpr int kValues = 256;
  Bytes<32> first;
  Bytes<16> second;
  Bytes<4> last;
  Half d;

  /// A byte is a fraction of 256, and its values are that fraction's first digits in base 3.
  template <int Digits, size_t N>
  static std::int8_t* put_digits(Bytes<N> fractions, std::int8_t* __restrict q) {
    for (int digit = 0; digit < Digits; ++digit, q += N) {
#pragma GCC unroll 1
      for (size_t i = 0; i < N; ++i) {
        const auto tripled = static_cast<std::uint16_t>(3 * fractions[i]);
        q[i] = static_cast<std::int8_t>((tripled >> 8) - 1);
        fractions[i] = static_cast<std::uint8_t>(tripled);
      }
    }
    return q;
  }

  void decode(float* out) const {
    Levels<kValues> q;
    put_digits<4>(last, put_digits<5>(second, put_digits<5>(first, q.data())));
    scale<kValues>(q.data(), d, out);
  }
};

struct TQ2_0 {
  static constexpr int kValues = 256;
  Bytes<64> low;
  Half d;
  void decode(float* out) const { scale<kValues>(fields<2, 32>(low, -1).data(), d, out); }
};

// The K types, whose groups of 16 or 32 values have scales that are themselves quantized.

struct Q2_K {
  static constexpr int kValues = 256;
  Bytes<16> scales;
  Bytes<64> low;
  Half d, m;
  void decode(float* out) const {
    const auto q = fields<2, 32>(low);
    const float unit = d;
    const float offset_unit = m;
    for (int g = 0; g < 16; ++g)
      scale<16>(&q[16 * g], unit * (scales[g] & 15), -(offset_unit * (scales[g] >> 4)), out + 16 * g);
  }
};

struct Q3_K {
  static constexpr int kValues = 256;
  Bytes<32> high;
  Bytes<64> low;
  Bytes<8> low_scales;
  Bytes<4> high_scales;
  Half d;
  void decode(float* out) const {
    auto q = fields<2, 32>(low, -4);
    add_fields<1, 32>(high, 4, q.data());
    auto scales = fields<4, 8>(low_scales, -32);
    add_fields<2, 4>(high_scales, 16, scales.data());
    const float unit = d;
    for (int g = 0; g < 16; ++g) scale<16>(&q[16 * g], unit * scales[g], out + 16 * g);
  }
};

/// Eight scales and eight offsets of six bits. The first four of each lie whole in a byte, whose two spare
/// bits are the top of one of the last four.
struct SixBitScales {
  Half d, m;
  Bytes<4> scales, offsets, rest;
  void apply(const Levels<256>& q, float* out) const {
    const float unit = d;
    const float offset_unit = m;
    const auto group = [&](int g, int times, int offset) {
      scale<32>(&q[32 * g], unit * times, -(offset_unit * offset), out + 32 * g);
    };
    for (int g = 0; g < 4; ++g) group(g, scales[g] & 63, offsets[g] & 63);
    for (int g = 0; g < 4; ++g)
      group(g + 4, (rest[g] & 15) | scales[g] >> 6 << 4, rest[g] >> 4 | offsets[g] >> 6 << 4);
  }
};

struct Q4_K {
  static constexpr int kValues = 256;
  SixBitScales scales;
  Bytes<128> low;
  void decode(float* out) const { scales.apply(fields<4, 32>(low), out); }
};

struct Q5_K {
  static constexpr int kValues = 256;
  SixBitScales scales;
  Bytes<32> high;
  Bytes<128> low;
  void decode(float* out) const {
    auto q = fields<4, 32>(low);
    add_fields<1, 32>(high, 16, q.data());
    scales.apply(q, out);
  }
};

struct Q6_K {
  static constexpr int kValues = 256;
  Bytes<128> low;
  Bytes<64> high;
  Levels<16> scales;
  Half d;
  void decode(float* out) const {
    auto q = fields<4, 64>(low, -32);
    add_fields<2, 32>(high, 16, q.data());
    const float unit = d;
    for (int g = 0; g < 16; ++g) scale<16>(&q[16 * g], unit * scales[g], out + 16 * g);
  }
};

// The types whose four bits choose one of 16 uneven levels.

void look_up(const Bytes<16>& codes, const Levels<16>& levels, float d, float* __restrict out) {
  std::array<float, 16> scaled;
  scale<16>(levels.data(), d, scaled.data());
  for (int i = 0; i < 16; ++i) {
    out[i] = scaled[codes[i] & 15];
    out[i + 16] = scaled[codes[i] >> 4];
  }
}

struct IQ4_NL {
  static constexpr int kValues = 32;
  Half d;
  Bytes<16> codes;
  void decode(float* out) const { look_up(codes, kIq4Levels, d, out); }
};

struct IQ4_XS {
  static constexpr int kValues = 256;
  Half d;
  Bytes<2> high_scales;
  Bytes<4> low_scales;
  std::array<Bytes<16>, 8> codes;
  void decode(float* out) const {
    const float unit = d;
    for (int g = 0; g < 8; ++g) {
      const int times = (field<4>(low_scales, g) | field<2>(high_scales, g) << 4) - 32;
      look_up(codes[g], kIq4Levels, unit * times, out + 32 * g);
    }
  }
};

struct MXFP4 {
  static constexpr int kValues = 32;
  std::uint8_t exponent;
  Bytes<16> codes;
  void decode(float* out) const {
    // The levels are doubled to make them whole, so the scale is 2^(exponent - 128). The lowest two are
    // subnormal.
    const std::uint32_t bits = exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23;
    look_up(codes, kMxfp4Levels, std::bit_cast<float>(bits), out);
  }
};

// The grid types. An index chooses a row of 4 or 8 values from a codebook, and eight values are handled as
// the bytes of a word.

/// A block of 256 values in `Groups` groups. `word(w)` gives the integers from 8 w on, and `scale_of(g)` a
/// group's scale.
template <int Groups>
void decode_words(float* out, auto word, auto scale_of) {
  constexpr int kSize = 256 / Groups;
  Levels<256> q;
#pragma GCC unroll 4
  for (int w = 0; w < 32; ++w) {
    const std::uint64_t eight = word(w);
    std::memcpy(&q[8 * w], &eight, 8);
  }
  for (int g = 0; g < Groups; ++g) scale<kSize>(&q[kSize * g], scale_of(g), out + kSize * g);
}

std::uint64_t row_of(const auto& grid, int index) { return load<std::uint64_t>(&grid[8 * index]); }

std::uint64_t two_rows_of(const auto& grid, int first, int second) {
  return load<std::uint32_t>(&grid[4 * first]) | std::uint64_t{load<std::uint32_t>(&grid[4 * second])} << 32;
}

/// Negates the bytes whose bit is set. No byte is 0, so none carries into the next.
std::uint64_t with_signs(std::uint64_t magnitudes, std::uint8_t signs) {
  return (magnitudes ^ kSpread[signs] * 0xFF) + kSpread[signs];
}

/// Seven signs are stored, and the eighth makes the count of negative values even.
constexpr auto kEvenSigns = [] {
  Bytes<128> signs{};
  for (unsigned seven = 0; seven < signs.size(); ++seven)
    signs[seven] = seven | (std::popcount(seven) & 1) << 7;
  return signs;
}();

/// The signs of 32 values as four times seven bits, and then four bits of scale.
struct SignsAndScale {
  Bytes<4> bytes;
  std::uint8_t signs(int word) const { return kEvenSigns[load<std::uint32_t>(&bytes) >> 7 * word & 127]; }
  int times() const { return bytes[3] >> 4; }
};

float iq2_scale(float d, int times) { return d * (0.5F + times) * 0.25F; }

struct IQ2_XXS {
  static constexpr int kValues = 256;
  struct Group {
    Bytes<4> rows;
    SignsAndScale rest;
  };
  Half d;
  std::array<Group, 8> groups;
  void decode(float* out) const {
    const auto word = [&](int w) {
      const Group& group = groups[w / 4];
      return with_signs(row_of(kIq2XxsGrid, group.rows[w % 4]), group.rest.signs(w % 4));
    };
    decode_words<8>(out, word,
                    [&, unit = float{d}](int g) { return iq2_scale(unit, groups[g].rest.times()); });
  }
};

struct IQ2_XS {
  static constexpr int kValues = 256;
  Half d;
  Bytes<64> codes;  ///< Nine bits of index, then seven signs.
  Bytes<8> scales;
  void decode(float* out) const {
    const auto word = [&](int w) {
      const auto code = load<std::uint16_t>(&codes[2 * w]);
      return with_signs(row_of(kIq2XsGrid, code & 511), kEvenSigns[code >> 9]);
    };
    decode_words<16>(out, word, [&, unit = float{d}](int g) { return iq2_scale(unit, field<4>(scales, g)); });
  }
};

struct IQ2_S {
  static constexpr int kValues = 256;
  Half d;
  Bytes<32> low, signs;
  Bytes<8> high, scales;
  void decode(float* out) const {
    const auto word = [&](int w) {
      return with_signs(row_of(kIq2SGrid, low[w] | field<2>(high, w) << 8), signs[w]);
    };
    decode_words<16>(out, word, [&, unit = float{d}](int g) { return iq2_scale(unit, field<4>(scales, g)); });
  }
};

struct IQ3_XXS {
  static constexpr int kValues = 256;
  Half d;
  Bytes<64> rows;
  std::array<SignsAndScale, 8> rest;
  void decode(float* out) const {
    const auto word = [&](int w) {
      return with_signs(two_rows_of(kIq3XxsGrid, rows[2 * w], rows[2 * w + 1]), rest[w / 4].signs(w % 4));
    };
    decode_words<8>(out, word,
                    [&, unit = float{d}](int g) { return unit * (0.5F + rest[g].times()) * 0.5F; });
  }
};

struct IQ3_S {
  static constexpr int kValues = 256;
  Half d;
  Bytes<64> low;
  Bytes<8> high;
  Bytes<32> signs;
  Bytes<4> scales;
  void decode(float* out) const {
    const auto row = [&](int i) { return low[i] | field<1>(high, i) << 8; };
    const auto word = [&](int w) {
      return with_signs(two_rows_of(kIq3SGrid, row(2 * w), row(2 * w + 1)), signs[w]);
    };
    decode_words<8>(out, word, [&, unit = float{d}](int g) { return unit * (1 + 2 * field<4>(scales, g)); });
  }
};

/// A row of -1, 0 and 1, all moved up or down by an eighth, in eighths. The scale takes that factor exactly.
std::uint64_t iq1_eighths(int index, bool down) {
  const std::uint64_t eights = row_of(kIq1SGrid, index) << 3 & 0xF8 * kEachByte;
  // With each byte's top bit flipped no byte is near 0 or 255, so none carries or borrows.
  constexpr std::uint64_t kTops = 0x80 * kEachByte;
  return ((eights ^ kTops) + kEachByte - 2 * kEachByte * static_cast<std::uint64_t>(down)) ^ kTops;
}

float iq1_scale(float d, int times) { return d * (2 * times + 1) * 0.125F; }

struct IQ1_S {
  static constexpr int kValues = 256;
  Half d;
  Bytes<32> low;
  Bytes<16> rest;  ///< For each group: four times three bits of index, three of scale, and the direction.
  void decode(float* out) const {
    const auto of_group = [&](int g) { return load<std::uint16_t>(&rest[2 * g]); };
    const auto word = [&](int w) {
      const int bits = of_group(w / 4);
      return iq1_eighths(low[w] | (bits >> 3 * (w % 4) & 7) << 8, bits >> 15 != 0);
    };
    decode_words<8>(out, word,
                    [&, unit = float{d}](int g) { return iq1_scale(unit, of_group(g) >> 12 & 7); });
  }
};

struct IQ1_M {
  static constexpr int kValues = 256;
  Bytes<32> low;
  Bytes<16> high;   ///< For each word: three bits of index, and the direction.
  Bytes<8> scales;  ///< In each 16 bits: four scales of three bits, and a quarter of the block's scale.
  void decode(float* out) const {
    const auto quarter = [&](int i) { return load<std::uint16_t>(&scales[2 * i]); };
    std::uint16_t d = 0;
    for (int i = 0; i < 4; ++i) d |= quarter(i) >> 12 << 4 * i;
    const auto word = [&](int w) {
      return iq1_eighths(low[w] | (field<4>(high, w) & 7) << 8, field<4>(high, w) >= 8);
    };
    decode_words<16>(out, word, [&, unit = from_half(d)](int g) {
      return iq1_scale(unit, quarter(g / 4) >> 3 * (g % 4) & 7);
    });
  }
};

template <typename Block>
[[gnu::flatten]] void decode_all(const char* __restrict blocks, std::span<float> out) {
  static_assert(alignof(Block) == 1);
  float* __restrict values = out.data();
  for (size_t i = 0; i < out.size() / Block::kValues; ++i)
    reinterpret_cast<const Block*>(blocks)[i].decode(values + i * Block::kValues);
}

template <typename Block>
constexpr BlockType type_of(std::uint32_t id, std::string_view name) {
  return {id, name, Block::kValues, sizeof(Block), decode_all<Block>};
}

/// The names enter weights digests.
constexpr std::array kTypes = {
    type_of<F32>(0, "F32"),          type_of<F16>(1, "F16"),        type_of<Q4_0>(2, "Q4_0"),
    type_of<Q4_1>(3, "Q4_1"),        type_of<Q5_0>(6, "Q5_0"),      type_of<Q5_1>(7, "Q5_1"),
    type_of<Q8_0>(8, "Q8_0"),        type_of<Q2_K>(10, "Q2_K"),     type_of<Q3_K>(11, "Q3_K"),
    type_of<Q4_K>(12, "Q4_K"),       type_of<Q5_K>(13, "Q5_K"),     type_of<Q6_K>(14, "Q6_K"),
    type_of<IQ2_XXS>(16, "IQ2_XXS"), type_of<IQ2_XS>(17, "IQ2_XS"), type_of<IQ3_XXS>(18, "IQ3_XXS"),
    type_of<IQ1_S>(19, "IQ1_S"),     type_of<IQ4_NL>(20, "IQ4_NL"), type_of<IQ3_S>(21, "IQ3_S"),
    type_of<IQ2_S>(22, "IQ2_S"),     type_of<IQ4_XS>(23, "IQ4_XS"), type_of<IQ1_M>(29, "IQ1_M"),
    type_of<BF16>(30, "BF16"),       type_of<TQ1_0>(34, "TQ1_0"),   type_of<TQ2_0>(35, "TQ2_0"),
    type_of<MXFP4>(39, "MXFP4"),     type_of<Q1_0>(41, "Q1_0"),     type_of<Q2_0>(42, "Q2_0")};

}  // namespace

std::span<const BlockType> block_types() { return kTypes; }

std::string_view unread_type_name(std::uint32_t id) {
  constexpr std::array<std::pair<std::uint32_t, std::string_view>, 9> kNames = {{{9, "Q8_1"},
                                                                                 {15, "Q8_K"},
                                                                                 {24, "I8"},
                                                                                 {25, "I16"},
                                                                                 {26, "I32"},
                                                                                 {27, "I64"},
                                                                                 {28, "F64"},
                                                                                 {40, "NVFP4"},
                                                                                 {43, "F8_E4M3"}}};
  for (const auto& [number, name] : kNames) {
    if (number == id) return name;
  }
  return {};
}

}  // namespace lockstep::gguf
