// Adam steps for MLPs of one shape that read the same minibatches. stack.py calls `train`.
//
// The members' first layers are joined into one. No sum runs over members, and none changes its
// order with their number or with the ends of a call, so neither changes a bit of any result.

#include <new>

#include "layer.h"

struct Job {  // as in library.py
  Size members, layers;
  const Size* sizes;             // the inputs, then each layer's units
  float* const* tensors;         // [member][layer][weight, bias][value, mean, square]
  const double *rates, *decays;  // [member]
  const void* const* targets;    // [member][example]: an int64 class, or a float for each output
  Size classes;                  // whether they are classes
  const float* table;
  const Size* rows;              // [example], in the table
  const float *means, *factors;  // [input], to standardise the table's rows; or null
  Size examples, batch, steps_taken;
};

namespace {

class Stack {
 public:
  explicit Stack(const Job& given) : job(given), block(job.batch) {
    layers.emplace_back(job.sizes[0], job.members * job.sizes[1], job.batch, job.layers > 1);
    for (Rows* rows : {&layers[0].last, &layers[0].next}) {
      rows->means = job.means;
      rows->factors = job.factors;
    }
    hidden.emplace_back();
    for (Size member = 0; member < job.members; ++member)
      for (Size depth = 1; depth < job.layers; ++depth) {
        layers.emplace_back(job.sizes[depth], job.sizes[depth + 1], job.batch,
                            depth + 1 < job.layers);
        hidden.emplace_back(2 * round_up(job.batch, LANES) * layers.back().inputs / LANES);
      }
  }

  // Calls copy(ours, theirs, count) for each run of values that torch's tensors share with ours.
  template <class Copy>
  void exchange(Copy copy) {
    float* const* tensors = job.tensors;
    for (Size member = 0; member < job.members; ++member)
      for (Size depth = 0; depth < job.layers; ++depth, tensors += 6) {
        Layer& layer = layers[place(member, depth)];
        const Size inputs = job.sizes[depth];
        for (Size unit = 0; unit < job.sizes[depth + 1]; ++unit) {
          const Size ours = first_unit(member, depth) + unit;
          layer.rates[ours] = float(job.rates[member]);
          layer.decays[ours] = float(job.decays[member]);
          for (Size part = 0; part < 3; ++part) {
            for (Size input = 0, width; input < inputs; input += width) {
              width = layer.block_width(input);
              copy(layer.weight(ours, input) + part * width, tensors[part] + unit * inputs + input,
                   std::min(width, inputs - input));
            }
            copy(layer.weight(ours, inputs) + part * layer.block_width(inputs),
                 tensors[3 + part] + unit, 1);
          }
        }
      }
  }

  // The first round has nothing to learn from yet, and the last has no more words to read.
  void train() {
    for (Size start = 0; start < job.examples + job.batch; start += job.batch) {
      const Step step(job.steps_taken + start / job.batch);
      const Size words = std::clamp<Size>(job.examples - start, 0, job.batch), width = job.sizes[0];
      const auto row = [&](Size word) { return job.table + job.rows[start + word] * width; };
      layers[0].advance(step, words, width, row, block);
      for (Size member = 0; member < job.members; ++member) {
        for (Size depth = 1; depth < job.layers; ++depth) feed(step, member, depth, words);
        differentiate_loss(member, start, words);
        for (Size depth = job.layers - 1; depth > 0; --depth)
          layers[place(member, depth)].propagate_back(
              layers[place(member, depth - 1)], first_unit(member, depth - 1), job.sizes[depth]);
      }
    }
  }

 private:
  const Job& job;
  Block block;
  std::vector<Layer> layers;
  std::vector<std::vector<Vector>> hidden;  // for each later layer, its last and its next rows

  Size place(Size member, Size depth) const {
    return depth ? member * (job.layers - 1) + depth : 0;
  }
  Size first_unit(Size member, Size depth) const { return depth ? 0 : member * job.sizes[1]; }

  // Advance a later layer, on the ReLUs of the outputs below it.
  void feed(Step step, Size member, Size depth, Size words) {
    Layer &layer = layers[place(member, depth)], &below = layers[place(member, depth - 1)];
    std::vector<Vector>& both = hidden[place(member, depth)];
    Vector* rows = &both[step.number % 2 * both.size() / 2];
    const Size width = job.sizes[depth], across = layer.inputs / LANES;
    for (Size word = 0; word < words; word += LANES) {
      const Vector* outputs = below.outputs.at(word, first_unit(member, depth - 1));
      for (Size at = 0; at < across; ++at) {
        const auto input = [&](Size lane) {
          const Size unit = at * LANES + lane;
          return unit < width ? larger(outputs[unit * COLUMNS], all(0)) : all(unit == width);
        };
        transpose(input, rows + word * across + at, across);
      }
    }
    const auto row = [&](Size word) { return floats(rows + word * across); };
    layer.advance(step, words, layer.inputs, row, block);
  }

  // Of the mean loss: (softmax - one hot) / n for classes, and (outputs - targets) / n for numbers.
  void differentiate_loss(Size member, Size start, Size words) {
    Layer& layer = layers[place(member, job.layers - 1)];
    const Size first = first_unit(member, job.layers - 1), count = job.sizes[job.layers];
    const auto* classes = static_cast<const Size*>(job.targets[member]);
    const auto* numbers = static_cast<const float*>(job.targets[member]);
    for (Size word = 0; word < words; word += LANES) {
      const Vector* outputs = layer.outputs.at(word, first);
      Vector* deltas = layer.deltas.at(word, first);
      for (Size k = 0; k < count; ++k) deltas[k * COLUMNS] = outputs[k * COLUMNS];
      if (job.classes) softmax(deltas, count);
      for (Size lane = 0; lane < std::min(LANES, words - word); ++lane) {
        const Size example = start + word + lane;
        if (job.classes) floats(deltas + classes[example] * COLUMNS)[lane] -= 1;
        for (Size k = 0; k < count && !job.classes; ++k)
          floats(deltas + k * COLUMNS)[lane] -= numbers[example * count + k];
      }
      for (Size k = 0; k < count; ++k) deltas[k * COLUMNS] *= 1 / float(words);
    }
  }

  static void softmax(Vector* logits, Size count) {
    Vector top = logits[0], total = all(0);
    for (Size k = 0; k < count; ++k) top = larger(logits[k * COLUMNS], top);
    for (Size k = 0; k < count; ++k)
      total += logits[k * COLUMNS] = exponential(logits[k * COLUMNS] - top);
    for (Size k = 0; k < count; ++k) logits[k * COLUMNS] *= 1 / total;
  }
};

}  // namespace

// False if memory ran out, and then the tensors are as they were.
extern "C" [[gnu::visibility("default")]] bool train(const Job* job) {
  try {
    Stack stack(*job);
    stack.exchange([](float* ours, float* theirs, Size n) { std::copy_n(theirs, n, ours); });
    stack.train();
    stack.exchange([](float* ours, float* theirs, Size n) { std::copy_n(ours, n, theirs); });
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}
