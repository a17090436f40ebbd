// The layouts in which a layer holds a minibatch's inputs, outputs and deltas.
#pragma once

#include <algorithm>
#include <vector>

#include "vectors.h"

constexpr Size round_up(Size count, Size unit) { return (count + unit - 1) / unit * unit; }

// A minibatch of inputs, wherever its rows lie.
struct Rows {
  std::vector<const float*> starts;
  Size width = 0;
  const float *means = nullptr, *factors = nullptr;  // [input], if the rows are to be standardised

  Size count() const { return Size(starts.size()); }

  Vector standardised(Size row, Size column) const {
    return (load(starts[row] + column) - load(means + column)) * load(factors + column);
  }

  // Past a row's end come the constant 1, then zeros. Past the last row, it is repeated.
  Vector padded(Size row, Size column) const {
    row = std::min(row, count() - 1);
    const float* start = starts[row];
    if (column + LANES <= width) return means ? standardised(row, column) : load(start + column);
    Vector tail;
    UNROLLED for (Size lane = 0; lane < LANES; ++lane) tail[lane] = float(lane);
    tail = tail == float(width - column) ? all(1) : all(0);
    for (Size at = column; at < width; ++at)
      tail[at - column] = means ? (start[at] - means[at]) * factors[at] : start[at];
    return tail;
  }

  // A wide block of every `apart`-th row, so that the tiles share out the wait for memory.
  void prefetch(Size row, Size apart, Size column) const {
    column = std::min(column, width - WIDE);
    for (; row < count() && column >= 0; row += apart)
      for (Size at = 0; at < WIDE; at += LINE) __builtin_prefetch(starts[row] + column + at, 0, 2);
  }
};

// A value for each unit and word, as [strip of words][unit][word in the strip].
struct Activations {
  Size units;
  std::vector<Vector> values;

  Activations(Size count, Size words)
      : units(count), values(count * round_up(words, STRIP) / LANES) {}

  Vector* at(Size word, Size unit) {
    return &values[(word / STRIP * units + unit) * COLUMNS + word % STRIP / LANES];
  }
};

// One block of inputs, laid out for each of the two products.
struct Block {
  std::vector<Vector> last;  // [word][input]
  Activations next;

  explicit Block(Size words) : last(words * WIDE / LANES), next(WIDE, words) {}
};

// Each unit's deltas that are not zero, with their words' inputs. A ReLU leaves about half.
struct Terms {
  struct Term {
    float delta;
    const Vector* inputs;
  };
  std::vector<Term> terms;
  std::vector<Size> starts;  // [unit], and the end

  void list(Activations& deltas, Size words, const Block& block) {
    terms.resize(deltas.units * words);
    starts.resize(deltas.units + 1);
    for (Size unit = 0, count = 0; unit < deltas.units; starts[++unit] = count)
      for (Size first = 0; first < words; first += STRIP) {
        const float* strip = floats(deltas.at(first, unit));
        for (Size at = 0; at < std::min(STRIP, words - first); ++at) {
          terms[count] = {strip[at], &block.last[(first + at) * (WIDE / LANES)]};
          count += strip[at] != 0;  // no branch could predict this
        }
      }
  }
};
