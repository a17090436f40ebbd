// Adam, with torch's defaults and its coupled weight decay.
#pragma once

#include <algorithm>

#include "vectors.h"

constexpr double BETA1 = 0.9, BETA2 = 0.999, EPSILON = 1e-8;

// The bias corrections are moved into the rate and epsilon: w -= rate m / (2 sqrt(v) + epsilon).
struct Step {
  Size number;
  float rate_factor, epsilon;

  explicit Step(Size given) : number(given) {
    const double taken = double(std::max<Size>(number, 1));
    const double root = 2 * std::sqrt(1 - std::pow(BETA2, taken));
    rate_factor = float(root / (1 - std::pow(BETA1, taken)));
    epsilon = float(root * EPSILON);
  }

  // Each row of `state` is a unit's weights, means and squares, ACROSS vectors of each.
  template <Size ACROSS, Size ROWS, Size COUNT>
  INLINE void apply(const Vector (&gradients)[ROWS][COUNT], Vector* state, const float* rates,
                    const float* decays) const {
    Vector divisors[ROWS][COUNT];
    UNROLLED for (Size row = 0; row < ROWS; ++row) {
      const float decay = decays[row];
      Vector *weights = state + 3 * row * ACROSS, *means = weights + ACROSS;
      Vector* squares = means + ACROSS;
      UNROLLED for (Size at = 0; at < COUNT; ++at) {
        const Vector gradient = gradients[row][at] + decay * weights[at];
        means[at] += float(1 - BETA1) * (gradient - means[at]);
        squares[at] += float(1 - BETA2) * (gradient * gradient - squares[at]);
        divisors[row][at] = twice_root_plus(squares[at], epsilon);
      }
    }
    // Apart from the above, since a CPU overlaps short chains of operations better.
    UNROLLED for (Size row = 0; row < ROWS; ++row) {
      const float rate = rates[row] * rate_factor;
      Vector *weights = state + 3 * row * ACROSS, *means = weights + ACROSS;
      UNROLLED for (Size at = 0; at < COUNT; ++at)
        weights[at] -= rate * (means[at] / divisors[row][at]);
    }
  }
};
