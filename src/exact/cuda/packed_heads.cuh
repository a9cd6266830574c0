#pragma once

#include <algorithm>

#include "exact/cuda/tiles.cuh"

/// Queries, keys and values as digits, for attention in version 2. Each head of each window is cut into
/// blocks of 128 tokens, and each block is stored just as the tensor cores read it from shared memory.
///
///   Queries, keys  Their Steps, and then a tile of tiles.cuh for each 64 channels.
///   Values         Slabs of 64 or 128 channels. A slab is two tiles of 64 keys, with a channel in each row.
///
/// Tokens and channels past the end are zeros.
namespace lockstep::exact::cuda {

static_assert(kDigitBlock == kTileRows);

/// Where a block has a token's steps and its value's digits. The tensor cores give a lane the scores of keys
/// 2n, 2n + 1, 2n + 8 and 2n + 9 of each 16, and then take four adjacent terms from it. In this order those
/// are the same keys, so a share never leaves its lane.
LOCKSTEP_INLINE int slot_of(int token) {
  return token / 16 * 16 + token % 8 / 2 * 4 + token / 8 % 2 * 2 + token % 2;
}

/// Its size keeps the tiles after it where their swizzle needs them.
struct Steps {
  float own[kDigitBlock];
  float of_values[kDigitBlock];  ///< For keys.
};

/// What a thread block does at a time: one block of queries of one head, for one slab of its results.
struct Job {
  int batch;
  int head;
  int key_head;
  int block;
  int slab;
  int first_block;  ///< Of the keys that it sees. The last is `block`.
};

struct PackedHeads {
  PackedHeads(const DigitAttention& a, void* memory)
      : heads(static_cast<int>(a.heads)),
        key_heads(static_cast<int>(a.key_heads)),
        blocks(static_cast<int>(a.blocks())),
        channels(std::max(a.width, a.value_width) <= kTileDepth ? kTileDepth : kTileRows),
        depth(static_cast<int>(divide_up(std::max<int64_t>(a.width, channels), kTileDepth))),
        slabs(static_cast<int>(divide_up(a.value_width, channels))),
        jobs(static_cast<int>(a.batch) * heads * blocks * slabs),
        memory_(static_cast<char*>(memory)),
        keys_at_(a.batch * heads * blocks * block_bytes()),
        values_at_(keys_at_ + a.batch * key_heads * blocks * block_bytes()),
        counter_at_(values_at_ + a.batch * key_heads * blocks * slabs * slab_bytes()) {}

  size_t bytes() const { return counter_at_ + sizeof(int); }
  LOCKSTEP_INLINE int block_bytes() const { return sizeof(Steps) + depth * kTileBytes; }
  LOCKSTEP_INLINE int slab_bytes() const { return 3 * channels * kDigitBlock; }

  LOCKSTEP_INLINE char* queries(int batch, int head, int block) const {
    return memory_ + ((int64_t{batch} * heads + head) * blocks + block) * block_bytes();
  }
  LOCKSTEP_INLINE char* keys(int batch, int key_head, int block) const {
    return memory_ + keys_at_ + ((int64_t{batch} * key_heads + key_head) * blocks + block) * block_bytes();
  }
  LOCKSTEP_INLINE char* values(int batch, int key_head, int block, int slab) const {
    return memory_ + values_at_ +
           (((int64_t{batch} * key_heads + key_head) * blocks + block) * slabs + slab) * slab_bytes();
  }
  /// How many jobs have been taken. Packing sets it to 0.
  LOCKSTEP_INLINE int* taken() const { return reinterpret_cast<int*>(memory_ + counter_at_); }

  /// Jobs that run together share their keys, which stay in the L2 cache. Of those the longest go first.
  LOCKSTEP_INLINE Job job(const DigitAttention& a, int index) const {
    const int group = heads / key_heads;
    const int block = blocks - 1 - index / (slabs * group) % blocks;
    const int context = index / (slabs * group * blocks);
    const int key_head = context % key_heads;
    return {context / key_heads,
            key_head * group + index / slabs % group,
            key_head,
            block,
            index % slabs,
            static_cast<int>(a.first_block(block * kDigitBlock))};
  }

  int heads;
  int key_heads;
  int blocks;
  int channels;  ///< In a slab.
  int depth;     ///< Tiles in a block of queries or keys.
  int slabs;
  int jobs;

 private:
  char* memory_;
  int64_t keys_at_;
  int64_t values_at_;
  int64_t counter_at_;
};

/// Takes queries and keys through their steps, and packs them and the values.
void pack_heads(const DigitAttention& attention, const PackedHeads& out);

/// For any GPU from sm_80 on.
void attend_mma(const DigitAttention& attention, const PackedHeads& packed, float* out);

/// For Hopper. It keeps all of a block of keys in shared memory at once, so heads must be at most this wide.
inline constexpr int kWidestOnHopper = 128;
void attend_wgmma(const DigitAttention& attention, const PackedHeads& packed, int multiprocessors,
                  float* out);

}  // namespace lockstep::exact::cuda
