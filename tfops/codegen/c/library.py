"""The C that is the same for every model. A source file gets only the pieces that it names."""

import re

from tfops.codegen.c import tokens

# In the order in which they must stand, each under the word that calls for it.
_PIECES = {
    "TFOPS_NAN|TFOPS_INFINITY": """\
#ifdef __GNUC__
#define TFOPS_NAN __builtin_nanf("")
#define TFOPS_INFINITY __builtin_inff()
#else
#include <math.h>
#define TFOPS_NAN NAN
#define TFOPS_INFINITY INFINITY
#endif
""",
    "vector": """\
/* A vector is as many floats as the processor adds at once. For other compilers it is one. */
#if !defined(__GNUC__)
#define TFOPS_LANES 1
#elif defined(__AVX512F__)
#define TFOPS_LANES 16
#elif defined(__AVX__)
#define TFOPS_LANES 8
#elif defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__)
#define TFOPS_LANES 4
#else
#define TFOPS_LANES 1
#endif

#if TFOPS_LANES > 1
typedef float vector __attribute__((vector_size(4 * TFOPS_LANES), aligned(4), may_alias));
#define TFOPS_ALIGNED __attribute__((aligned(4 * TFOPS_LANES)))
/* Inlined and unrolled, a loop over an array of sums keeps them all in registers. */
#define TFOPS_INLINE static inline __attribute__((always_inline))
#define TFOPS_UNROLLED _Pragma("GCC unroll 8")
#else
typedef float vector;
#define TFOPS_ALIGNED
#define TFOPS_INLINE static
#define TFOPS_UNROLLED
#endif

TFOPS_INLINE vector load(const float *from) { return *(const vector *)from; }
TFOPS_INLINE void store(float *to, vector value) { *(vector *)to = value; }
""",
    "dense": """\
/* Rows lie `gap` bytes apart. */
#define TFOPS_ROW(type, first, gap, row) ((type *)((uintptr_t)(first) + (gap) * (row)))
/* A kernel is stored in panels of 16 columns, row by row. The columns left over follow whole. */
#define TFOPS_WEIGHTS(panels, depth, k, j) \\
  load((panels) + (j) * TFOPS_LANES / 16 * 16 * (depth) + (k) * 16 + (j) * TFOPS_LANES % 16)

/* `width` vectors of four rows of y. Each weight is read once for all four. */
TFOPS_INLINE void four_rows(const float *x, size_t x_gap, float *y, size_t y_gap,
                            const float *panels, size_t depth, size_t width) {
  const vector zero = {0};
  vector sums[4][4];
  TFOPS_UNROLLED for (size_t i = 0; i < 4; i++)
    TFOPS_UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] = zero;
  for (size_t k = 0; k < depth; k++)
    TFOPS_UNROLLED for (size_t i = 0; i < 4; i++)
      TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
        sums[i][j] += TFOPS_ROW(const float, x, x_gap, i)[k] * TFOPS_WEIGHTS(panels, depth, k, j);
  TFOPS_UNROLLED for (size_t i = 0; i < 4; i++)
    TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
      store(TFOPS_ROW(float, y, y_gap, i) + j * TFOPS_LANES, sums[i][j]);
}

/* `width` vectors of one row. Each is summed in four parts, so that no addition waits. */
TFOPS_INLINE void one_row(const float *x, float *y, const float *panels, size_t depth,
                          size_t width) {
  const vector zero = {0};
  vector sums[4][4];
  TFOPS_UNROLLED for (size_t i = 0; i < 4; i++)
    TFOPS_UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] = zero;
  for (size_t k = 0; k < depth / 4 * 4; k += 4)
    TFOPS_UNROLLED for (size_t i = 0; i < 4; i++)
      TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
        sums[i][j] += x[k + i] * TFOPS_WEIGHTS(panels, depth, k + i, j);
  for (size_t k = depth / 4 * 4; k < depth; k++)
    TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
      sums[0][j] += x[k] * TFOPS_WEIGHTS(panels, depth, k, j);
  TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
    store(y + j * TFOPS_LANES, (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]));
}

TFOPS_INLINE void all_rows(const float *x, size_t x_gap, float *y, size_t y_gap, size_t rows,
                           const float *panels, size_t depth, size_t width) {
  for (size_t r = 0; r < rows / 4 * 4; r += 4)
    four_rows(TFOPS_ROW(const float, x, x_gap, r), x_gap, TFOPS_ROW(float, y, y_gap, r), y_gap,
              panels, depth, width);
  for (size_t r = rows / 4 * 4; r < rows; r++)
    one_row(TFOPS_ROW(const float, x, x_gap, r), TFOPS_ROW(float, y, y_gap, r), panels, depth,
            width);
}

TFOPS_INLINE float dot(const float *x, const float *column, size_t depth) {
  const size_t whole = depth / TFOPS_LANES * TFOPS_LANES;
  vector sums = {0};
  float lanes[TFOPS_LANES], sum = 0;
  for (size_t k = 0; k < whole; k += TFOPS_LANES) sums += load(x + k) * load(column + k);
  store(lanes, sums);
  for (size_t lane = 0; lane < TFOPS_LANES; lane++) sum += lanes[lane];
  for (size_t k = whole; k < depth; k++) sum += x[k] * column[k];
  return sum;
}

/* y = x times a kernel of `depth` rows and `units` columns. */
static void dense(const float *x, size_t x_gap, float *y, size_t y_gap, size_t rows,
                  const float *kernel, size_t depth, size_t units) {
  const size_t in_panels = units / 16 * 16;
  size_t unit = 0;
  while (unit < in_panels) {
    const float *panels = kernel + unit / 16 * 16 * depth + unit % 16;
    /* Only AVX-512 has the registers for 4 by 4 sums. */
    if (TFOPS_LANES == 16 && unit + 64 <= in_panels) {
      all_rows(x, x_gap, y + unit, y_gap, rows, panels, depth, 4);
      unit += 64;
    } else if (TFOPS_LANES < 16 || unit + 32 <= in_panels) {
      all_rows(x, x_gap, y + unit, y_gap, rows, panels, depth, 2);
      unit += 2 * TFOPS_LANES;
    } else {
      all_rows(x, x_gap, y + unit, y_gap, rows, panels, depth, 1);
      unit += TFOPS_LANES;
    }
  }
  for (; unit < units; unit++)
    for (size_t r = 0; r < rows; r++)
      TFOPS_ROW(float, y, y_gap, r)[unit] =
          dot(TFOPS_ROW(const float, x, x_gap, r), kernel + unit * depth, depth);
}
""",
    "add_rows": """\
TFOPS_INLINE void add_vectors(const int32_t *rows, const float *shares, size_t count,
                              const float *table, size_t units, float *y, size_t width) {
  const vector zero = {0};
  vector sums[8];
  TFOPS_UNROLLED for (size_t j = 0; j < width; j++) sums[j] = zero;
  for (size_t i = 0; i < count; i++)
    TFOPS_UNROLLED for (size_t j = 0; j < width; j++)
      sums[j] += shares[i] * load(table + (size_t)rows[i] * units + j * TFOPS_LANES);
  TFOPS_UNROLLED for (size_t j = 0; j < width; j++) store(y + j * TFOPS_LANES, sums[j]);
}

/* y = the sum of `count` rows of a table, each times its share. `units` is a multiple of 16. */
static void add_rows(const int32_t *rows, const float *shares, size_t count, const float *table,
                     size_t units, float *y) {
  size_t unit = 0;
  for (; unit + 8 * TFOPS_LANES <= units; unit += 8 * TFOPS_LANES)
    add_vectors(rows, shares, count, table + unit, units, y + unit, 8);
  for (; unit + 4 * TFOPS_LANES <= units; unit += 4 * TFOPS_LANES)
    add_vectors(rows, shares, count, table + unit, units, y + unit, 4);
  for (; unit < units; unit += TFOPS_LANES)
    add_vectors(rows, shares, count, table + unit, units, y + unit, 1);
}
""",
    "find": """\
/* A word's slot in a hash table, or else an empty slot. A slot holds an offset into `text`, or 0.
   NULL is the empty word. */
static uint32_t find(const char *word, const unsigned char *text, const uint32_t *slots,
                     uint32_t last_slot) {
  const unsigned char *bytes = word ? (const unsigned char *)word : text;
  uint32_t slot = 2166136261u;
  for (size_t i = 0; bytes[i]; i++) slot = (slot ^ bytes[i]) * 16777619u; /* FNV-1a */
  for (slot &= last_slot; slots[slot]; slot = (slot + 1) & last_slot) {
    const unsigned char *known = text + slots[slot];
    size_t i = 0;
    while (bytes[i] && bytes[i] == known[i]) i++;
    if (bytes[i] == known[i]) break;
  }
  return slot;
}
""",
    "text_ids": tokens.TEXT_IDS,
    "insert_id": tokens.INSERT_ID,
    "rational_tanh": """\
/* Within 4e-7 of tanh. Unlike the C library's, it can be vectorised. */
static inline float rational_tanh(float x) {
  const float s = x * x;
  const float p = 0.133839816f + s * (3.498998e-3f + s * (2.06612931e-5f + s * 1.34198652e-8f));
  const float q = 0.46717304f + s * (2.58902144e-2f + s * (3.29104136e-4f + s * 7.80474693e-7f));
  const float y = x * (1 + s * p) / (1 + s * q);
  return x > 7.9f ? 1.0f : x < -7.9f ? -1.0f : y;
}
""",
    "to_float16": """\
/* The nearest float16. A sum with a larger number rounds the last digits away. */
static float to_float16(float x) {
  const float size = x < 0 ? -x : x;
  float power = 1.0f / 16384;
  volatile float sum;
  if (!(size < 65520.0f)) return x * 3e38f;
  while (2 * power <= size) power *= 2;
  sum = x + power * 12288;
  return sum - power * 12288;
}
""",
}


def needed_by(code: str) -> list[str]:
    """The pieces that `code` names, and those that they name in turn. Members do not count."""
    needed: list[str] = []
    for words, piece in reversed(_PIECES.items()):
        if any(re.search(rf"(?<![\w.])({words})\b", text) for text in (code, *needed)):
            needed.append(piece)
    return needed[::-1]
