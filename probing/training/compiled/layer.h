// One linear layer under Adam.
//
// Its weights lie in blocks of inputs, with both of Adam's moments beside them. One sweep over a
// block takes each tile's gradient, applies Adam, and adds the tile's share of the NEXT minibatch's
// outputs. So weights are read once a step, and no gradient reaches memory.
// A bias is the weight of one more input, which is always 1.
#pragma once

#include <algorithm>
#include <vector>

#include "adam.h"
#include "minibatch.h"

constexpr Size MOST_SPARSE_WORDS = 64;  // with more, a block of inputs outgrows the first cache

struct Layer {
  Size used, inputs, units;   // inputs with the 1; then both, filled up to vectors and tiles
  std::vector<Vector> state;  // [block][unit][weight, mean, square][input in the block]
  std::vector<float> rates, decays;  // [unit]
  Activations outputs, deltas;       // before any ReLU; the loss's gradient by those
  Rows last, next;                   // the minibatch that `deltas` are of, and the one after it
  bool sparse;                       // whether gradients are summed over `nonzero` alone
  Terms nonzero;

  Layer(Size below, Size above, Size words, bool rectified)
      : used(below + 1), inputs(round_up(used, LANES)), units(round_up(above, TILE)),
        state((3 * units * inputs + WIDE * LINE) / LANES),  // the end is only ever prefetched
        rates(units), decays(units), outputs(units, words), deltas(units, words),
        sparse(SKIP_ZEROS && rectified && inputs >= WIDE && words <= MOST_SPARSE_WORDS) {}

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
    if (sparse) nonzero.list(deltas, last.count(), block);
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
    const bool whole = first + WIDTH <= next.width && next.count() % LANES == 0;
    if (whole && next.means)
      lay_out<WIDTH>(block, [=](const Rows& rows, Size row, Size at) {
        return rows.standardised(row, first + at);
      });
    else if (whole)
      lay_out<WIDTH>(block, [=](const Rows& rows, Size row, Size at) {
        return load(rows.starts[row] + first + at);
      });
    else
      lay_out<WIDTH>(block, [=](const Rows& rows, Size row, Size at) {
        return rows.padded(row, first + at);
      });
    const Size count = WIDTH == WIDE ? WIDE : std::min(WIDTH, used - first);
    constexpr Size ACROSS = WIDTH / LANES;
    for (Size unit = 0; unit < units; unit += TILE) {
      Vector* tile = &state[3 * (first * units + unit * WIDTH) / LANES];
      if (last.count()) {
        if (SKIP_ZEROS && WIDTH == WIDE && sparse) learn_sparse<ACROSS>(step, tile, unit);
        else learn<ACROSS>(step, tile, unit, block);
      }
      last.prefetch(unit / TILE, units / TILE, following);
      next.prefetch(unit / TILE, units / TILE, following);
      const float* next_tile = floats(tile) + 3 * TILE * WIDTH;
      for (Size word = 0; word < next.count(); word += STRIP) {
        Vector sums[TILE][COLUMNS], *totals = outputs.at(word, unit);
        UNROLLED for (Size at = 0; at < TILE * COLUMNS; ++at)
          sums[at / COLUMNS][at % COLUMNS] = totals[at];
        multiply<3 * WIDTH, 1>(sums, floats(tile), block.next.at(word, 0), count, next_tile);
        UNROLLED for (Size at = 0; at < TILE * COLUMNS; ++at)
          totals[at] = sums[at / COLUMNS][at % COLUMNS];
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
    for (Size at = 0; at < ACROSS; at += SPAN) {
      Vector gradients[TILE][std::min(SPAN, ACROSS)] = {};
      for (Size word = 0; word < last.count(); word += STRIP)
        multiply<STRIP, 1, ACROSS>(gradients, floats(deltas.at(word, unit)),
                                   &block.last[word * ACROSS + at],
                                   std::min(STRIP, last.count() - word));
      step.apply<ACROSS>(gradients, tile + at, &rates[unit], &decays[unit]);
    }
  }

  // The same sums in the same order, less their zeros.
  template <Size ACROSS>
  INLINE void learn_sparse(Step step, Vector* tile, Size first) {
    for (Size unit = first; unit < first + TILE; ++unit, tile += 3 * ACROSS) {
      Vector gradients[1][ACROSS] = {};
      for (Size term = nonzero.starts[unit]; term < nonzero.starts[unit + 1]; ++term) {
        const auto [delta, read] = nonzero.terms[term];
        UNROLLED for (Size at = 0; at < ACROSS; ++at) gradients[0][at] += delta * read[at];
      }
      step.apply<ACROSS>(gradients, tile, &rates[unit], &decays[unit]);
    }
  }
};
