// Arithmetic on vectors of floats, in the vector extensions of GCC and Clang.
// All that depends on the instruction set is here. build.py compiles once for each set.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define INLINE [[gnu::always_inline]] inline
#define UNROLLED _Pragma("GCC unroll 16")  // which keeps an array of vectors in registers

using Size = std::int64_t;

// A product's sums stay in registers: TILE units by COLUMNS vectors of words, or by SPAN of inputs.
// Some registers must be left over. With none, GCC moved a sum to memory, at 1.6 times the cost.
#if defined(__AVX512F__)
constexpr Size LANES = 16, COLUMNS = 2, SPAN = 4;
#elif defined(__AVX2__)
constexpr Size LANES = 8, COLUMNS = 2, SPAN = 2;
#elif defined(__aarch64__)
constexpr Size LANES = 4, COLUMNS = 4, SPAN = 4;
#else
constexpr Size LANES = 4, COLUMNS = 2, SPAN = 2;
#endif
constexpr Size TILE = 5, STRIP = COLUMNS * LANES;
constexpr Size WIDE = 64;  // inputs in a block
// Skipping zero terms takes a load for each product, and a block's row as 8 sums in registers.
constexpr bool SKIP_ZEROS = WIDE == 8 * LANES;
constexpr Size LINE = 16;  // floats in a cache line

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef std::int32_t Integers __attribute__((vector_size(4 * LANES)));

INLINE Vector all(float value) { return value - Vector{}; }
INLINE Vector larger(Vector x, Vector floor) { return x < floor ? floor : x; }  // keeps x's NaNs
INLINE float* floats(Vector* vectors) { return reinterpret_cast<float*>(vectors); }

INLINE Vector load(const float* unaligned) {
  Vector loaded;
  std::memcpy(&loaded, unaligned, sizeof loaded);
  return loaded;
}

// 2 sqrt(x) + plus.
INLINE Vector twice_root_plus(Vector x, float plus) {
#if defined(__AVX2__)
  // An estimate and a step of Newton's are right to 3e-7, and much faster than the divider.
  x += 1e-37f;
#if defined(__AVX512F__)
  const Vector inverse = _mm512_maskz_rsqrt14_ps(0xffff, x);
#else
  const Vector inverse = _mm256_rsqrt_ps(x);
#endif
  const Vector root = x * inverse;
  return root * (3 - inverse * root) + plus;
#else
  for (Size lane = 0; lane < LANES; ++lane) x[lane] = std::sqrt(x[lane]);
  return 2 * x + plus;
#endif
}

// e^x for x <= 0, as 2^n e^r: with |r| <= ln(2) / 2, eight terms of the series suffice.
INLINE Vector exponential(Vector x) {
  const Vector bounded = x > -87 ? x : all(-87);
  const Integers n = __builtin_convertvector(bounded * 1.44269504f - 0.5f, Integers);
  const Vector whole = __builtin_convertvector(n, Vector);
  const Vector r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2, in two parts
  Vector sum = all(1);
  UNROLLED for (int term = 7; term > 0; --term) sum = 1 + sum * (r * (1 / float(term)));
  return x < -87 ? all(0) : sum * Vector((n + 127) << 23);
}

// The lanes of a and b in turn, starting at lane FROM of each.
template <int FROM, int... AT>
INLINE Vector zip(Vector a, Vector b, std::integer_sequence<int, AT...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (FROM + AT / 2 + AT % 2 * LANES)...);
#else
  return __builtin_shuffle(a, b, Integers{(FROM + AT / 2 + AT % 2 * int(LANES))...});
#endif
}

// Column j of the square whose rows are row(0), row(1), ... goes to columns[j * apart].
template <class Row>
INLINE void transpose(Row row, Vector* columns, Size apart) {
  constexpr auto EACH = std::make_integer_sequence<int, LANES>();
  Vector square[LANES], zipped[LANES];
  UNROLLED for (Size at = 0; at < LANES; ++at) square[at] = row(at);
  UNROLLED for (Size done = 1; done < LANES; done *= 2) {
    UNROLLED for (Size at = 0; at < LANES / 2; ++at) {
      zipped[2 * at] = zip<0>(square[at], square[at + LANES / 2], EACH);
      zipped[2 * at + 1] = zip<LANES / 2>(square[at], square[at + LANES / 2], EACH);
    }
    UNROLLED for (Size at = 0; at < LANES; ++at) square[at] = zipped[at];
  }
  UNROLLED for (Size at = 0; at < LANES; ++at) columns[at * apart] = square[at];
}

// sums[row] += a[row * ROW_STEP + k * A_STEP] b[k * B_STEP], over k < count. Meanwhile, one line
// for each k is fetched into the cache from `wanted`, if that is given.
template <Size ROW_STEP, Size A_STEP, Size B_STEP = COLUMNS, Size ACROSS>
INLINE void multiply(Vector (&sums)[TILE][ACROSS], const float* a, const Vector* b, Size count,
                     const float* wanted = nullptr) {
  _Pragma("GCC unroll 2") for (Size k = 0; k < count; ++k) {
    if (wanted) __builtin_prefetch(wanted + k * LINE);
    UNROLLED for (Size row = 0; row < TILE; ++row)
      UNROLLED for (Size at = 0; at < ACROSS; ++at)
        sums[row][at] += a[row * ROW_STEP + k * A_STEP] * b[k * B_STEP + at];
  }
}
