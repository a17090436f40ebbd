// One linear layer under Adam.
//
// Its weights lie in blocks of inputs, with both of Adam's moments beside them. One sweep over a
// block takes each tile's gradient, applies Adam, and adds the tile's share of the NEXT minibatch's
// outputs. So weights are read once a step, and no gradient reaches memory.
// A bias is the weight of one more input, which is always 1.
#pragma once

#include <algorithm>
#include <vector>

#include "vectors.h"

constexpr double BETA1 = 0.9, BETA2 = 0.999, EPSILON = 1e-8;  // torch's defaults

constexpr Size round_up(Size count, Size unit) { return (count + unit - 1) / unit * unit; }

// Adam's bias corrections, moved into the rate and epsilon: w -= rate m / (2 sqrt(v) + epsilon).
struct Step {
  Size number;
  float rate_factor, epsilon;

  explicit Step(Size given) : number(given) {
    const double taken = double(std::max<Size>(number, 1));
    const double root = 2 * std::sqrt(1 - std::pow(BETA2, taken));
    rate_factor = float(root / (1 - std::pow(BETA1, taken)));
    epsilon = float(root * EPSILON);
  }
};

// A minibatch of inputs, wherever its rows lie.
struct Rows {
  std::vector<const float*> starts;
  Size width = 0;

  Size count() const { return Size(starts.size()); }

  // Past a row's end come the constant 1, then zeros. Past the last row, it is repeated.
  Vector padded(Size row, Size column) const {
    const float* start = starts[std::min(row, count() - 1)];
    if (column + LANES <= width) return load(start + column);
    Vector tail;
    UNROLLED for (Size lane = 0; lane < LANES; ++lane) tail[lane] = float(lane);
    tail = tail == float(width - column) ? all(1) : all(0);
    for (Size at = column; at < width; ++at) tail[at - column] = start[at];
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

struct Layer {
  Size used, inputs, units;   // inputs with the 1; then both, filled up to vectors and tiles
  std::vector<Vector> state;  // [block][unit][weight, mean, square][input in the block]
  std::vector<float> rates, decays;  // [unit]
  Activations outputs, deltas;       // before any ReLU; the loss's gradient by those
  Rows last, next;                   // the minibatch that `deltas` are of, and the one after it

  Layer(Size below, Size above, Size words)
      : used(below + 1), inputs(round_up(used, LANES)), units(round_up(above, TILE)),
        state(3 * units * inputs / LANES + WIDE),  // the spare end is only ever prefetched
        rates(units), decays(units), outputs(units, words), deltas(units, words) {}

  // Blocks are wide while the inputs last, and then one vector each.
  Size block_width(Size input) const { return input < inputs / WIDE * WIDE ? WIDE : LANES; }

  // Its mean and its square lie one and two block widths further on.
  float* weight(Size unit, Size input) {
    const Size width = block_width(input), first = input & -width;
    return floats(state.data()) + 3 * (first * units + unit * width) + input - first;
  }

  // Learn from the last minibatch, and give outputs for the rows at start(0), start(1), ...
  template <class Start>
  void advance(Step step, Size words, Size width, Start start, Block& block) {
    std::swap(last, next);
    next.width = width;
    next.starts.resize(words);
    for (Size word = 0; word < words; ++word) next.starts[word] = start(word);
    std::fill(outputs.values.begin(), outputs.values.end(), all(0));
    // Back and forth, so that a layer too large for the cache still finds its near end there.
    const bool back = step.number % 2;
    for (Size done = 0, size; done < inputs; done += size) {
      size = block_width(back ? inputs - done - 1 : done);
      const Size first = back ? inputs - done - size : done;
      const Size following = back ? first - WIDE : first + size + LINE - 1;
      if (size == WIDE) sweep<WIDE>(step, first, following, block);
      else sweep<LANES>(step, first, following, block);
    }
  }

  // The gradient by the first `count` inputs, which are the ReLUs of `below` from unit `first` on.
  void propagate_back(Layer& below, Size first, Size count) {
    for (Size word = 0; word < next.count(); word += STRIP)
      for (Size input = 0, rows; input < count; input += rows) {
        const Size width = block_width(input);
        rows = std::min({TILE, width - (input & (width - 1)), count - input});
        Vector sums[TILE][COLUMNS] = {};
        if (width == WIDE) multiply<1, 3 * WIDE>(sums, weight(0, input), deltas.at(word, 0), units);
        else multiply<1, 3 * LANES>(sums, weight(0, input), deltas.at(word, 0), units);
        const Vector* reached = below.outputs.at(word, first + input);
        Vector* passed = below.deltas.at(word, first + input);
        UNROLLED for (Size at = 0; at < TILE * COLUMNS; ++at)
          if (at < rows * COLUMNS)
            passed[at] = reached[at] > 0 ? sums[at / COLUMNS][at % COLUMNS] : all(0);
      }
  }

 private:
  template <Size WIDTH>
  [[gnu::noinline]] void sweep(Step step, Size first, Size following, Block& block) {
    if (first + WIDTH <= next.width && next.count() % LANES == 0)
      lay_out<WIDTH>(block, [=](const Rows& rows, Size row, Size at) {
        return load(rows.starts[row] + first + at);
      });
    else
      lay_out<WIDTH>(block, [=](const Rows& rows, Size row, Size at) {
        return rows.padded(row, first + at);
      });
    const Size count = WIDTH == WIDE ? WIDE : std::min(WIDTH, used - first);
    for (Size unit = 0; unit < units; unit += TILE) {
      Vector* tile = &state[3 * (first * units + unit * WIDTH) / LANES];
      if (last.count()) learn<WIDTH / LANES>(step, tile, unit, block);
      last.prefetch(unit / TILE, units / TILE, following);
      next.prefetch(unit / TILE, units / TILE, following);
      for (Size word = 0; word < next.count(); word += STRIP) {
        Vector sums[TILE][COLUMNS] = {};
        const Vector* next_tile = tile + 3 * TILE * WIDTH / LANES;
        multiply<3 * WIDTH, 1>(sums, floats(tile), block.next.at(word, 0), count, next_tile);
        Vector* totals = outputs.at(word, unit);
        UNROLLED for (Size at = 0; at < TILE * COLUMNS; ++at)
          totals[at] += sums[at / COLUMNS][at % COLUMNS];
      }
    }
  }

  template <Size WIDTH, class Read>
  INLINE void lay_out(Block& block, Read read) {
    Vector* copied = block.last.data();
    for (Size word = 0, words = last.count(); word < words; ++word)
      UNROLLED for (Size at = 0; at < WIDTH; at += LANES) *copied++ = read(last, word, at);
    for (Size word = 0; word < next.count(); word += LANES)
      for (Size at = 0; at < WIDTH; at += LANES)
        transpose([&](Size row) { return read(next, word + row, at); }, block.next.at(word, at),
                  COLUMNS);
  }

  template <Size ACROSS>
  INLINE void learn(Step step, Vector* tile, Size unit, const Block& block) {
    Vector gradients[TILE][ACROSS] = {};
    for (Size word = 0; word < last.count(); word += STRIP)
      multiply<STRIP, 1>(gradients, floats(deltas.at(word, unit)), &block.last[word * ACROSS],
                         std::min(STRIP, last.count() - word));
    const float *own_rates = &rates[unit], *own_decays = &decays[unit];
    UNROLLED for (Size row = 0; row < TILE; ++row) {
      const float rate = own_rates[row] * step.rate_factor, decay = own_decays[row];
      Vector *weights = tile + 3 * row * ACROSS, *means = weights + ACROSS;
      Vector* squares = means + ACROSS;
      UNROLLED for (Size at = 0; at < ACROSS; ++at) {
        const Vector gradient = gradients[row][at] + decay * weights[at];
        means[at] += float(1 - BETA1) * (gradient - means[at]);
        squares[at] += float(1 - BETA2) * (gradient * gradient - squares[at]);
        weights[at] -= rate * (means[at] / twice_root_plus(squares[at], step.epsilon));
      }
    }
  }
};
