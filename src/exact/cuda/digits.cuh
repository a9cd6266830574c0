#pragma once

#include "exact/cuda/warp.cuh"

/// The tensor cores take four digits of one place in a register.
namespace lockstep::exact::cuda {

/// From four integers' digit_bytes() to their digits in each place.
__device__ __forceinline__ void gather_places(const uint32_t (&bytes)[4], uint32_t (&places)[3]) {
  const uint32_t low[2] = {__byte_perm(bytes[0], bytes[1], 0x5140), __byte_perm(bytes[2], bytes[3], 0x5140)};
  places[0] =
      __byte_perm(__byte_perm(bytes[0], bytes[1], 0x62), __byte_perm(bytes[2], bytes[3], 0x62), 0x5410);
  places[1] = __byte_perm(low[0], low[1], 0x7632);
  places[2] = __byte_perm(low[0], low[1], 0x5410);
}

/// Writes four adjacent digits to each of three planes.
__device__ __forceinline__ void store_digits(const uint32_t (&bytes)[4], char* to, int plane_bytes) {
  uint32_t places[3];
  gather_places(bytes, places);
  for (int place = 0; place < 3; ++place)
    *reinterpret_cast<uint32_t*>(to + place * plane_bytes) = places[place];
}

__device__ __forceinline__ void store_digits(const Quad& quad, float factor, char* to, int plane_bytes) {
  uint32_t bytes[4];
  for (int i = 0; i < 4; ++i) bytes[i] = digit_bytes(quad.at[i], factor);
  store_digits(bytes, to, plane_bytes);
}

}  // namespace lockstep::exact::cuda
