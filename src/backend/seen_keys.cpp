#include "backend/seen_keys.h"

#include "backend/evaluator.h"

namespace trivet {
namespace {

/// The least interval around some others, which all lie within [0, `most`].
class Hull {
 public:
  Hull(loop::Builder& b, const Dim& most)
      : b_(b), most_(most), begin_(b.variable(b.index(most))), end_(b.variable(b.index(0))) {}

  void add(const Interval& other) const {
    b_.set(begin_, b_.apply(Op::Min, {b_.get(begin_), b_.index(other.begin)}));
    b_.set(end_, b_.apply(Op::Max, {b_.get(end_), b_.index(other.end)}));
  }

  Interval get() const {
    return {b_.bind(b_.get(begin_), most_ + 1), b_.bind(b_.get(end_), most_ + 1)};
  }

 private:
  loop::Builder& b_;
  Dim most_;
  loop::Value begin_;
  loop::Value end_;
};

}  // namespace

bool SeenKeys::has_limits(Value attention) {
  const auto& form = attention->as<attr::Attention>();
  return form.before || form.after || attention->operands.size() > 2;
}

Dim SeenKeys::count(Value attention) {
  return is_paged(attention) ? attention->operands[4].dim(0) * keys_per_page
                             : attention->operands[0].dim(-1);
}

SeenKeys::SeenKeys(KernelBuilder& b, Value attention, const Dims& sequence)
    : b_(b),
      attention_(attention),
      form_(attention->as<attr::Attention>()),
      length_(count(attention)) {
  if (attention->operands.size() == 2 || form_.ragged) return;
  start_ = read(2, sequence, -4 * max_dim, 4 * max_dim);
  length_ = read(3, sequence, 0, length_);
}

Dim SeenKeys::read(int operand, const Dims& index, const Dim& least, const Dim& most) const {
  const loop::Value x = Evaluator(b_, {}).value(attention_->operands[operand], index);
  const loop::Value clamped =
      b_.apply(Op::Min, {b_.apply(Op::Max, {x, b_.index(least)}), b_.index(most)});
  return b_.bind(b_.apply(Op::Sub, {clamped, b_.index(least)}), most - least + 1) + least;
}

Interval SeenKeys::of(const Dim& query) const { return near(query, range_of(query)); }

Interval SeenKeys::range_of(const Dim& query) const {
  if (!form_.ragged) return {0, length_};
  return {read(2, {query}, 0, length_), read(3, {query}, 0, length_)};
}

Interval SeenKeys::near(const Dim& query, const Interval& range) const {
  const auto within = [&](const Dim& key) { return max(min(key, range.end), range.begin); };
  return {form_.before ? within(start_ + query - *form_.before) : range.begin,
          form_.after ? within(start_ + query + *form_.after + 1) : range.end};
}

SeenKeys::Sight SeenKeys::narrow(const Sight& all) const {
  // By position, neither end falls from one query to the next.
  if (!form_.ragged)
    return {all.queries, {of(all.queries.begin).begin, of(all.queries.end - 1).end}};
  const Dim& query_count = attention_.dim(-2);
  const Hull queries(b_, query_count);
  const Hull keys(b_, length_);
  b_.loop(all.queries.begin, all.queries.end, query_count, [&](const Dim& query) {
    const Interval own = of(query);
    const Interval seen{max(own.begin, all.keys.begin), min(own.end, all.keys.end)};
    b_.when_holds(seen.end - seen.begin - 1, [&] {
      queries.add({query, query + 1});
      keys.add(seen);
    });
  });
  return {queries.get(), keys.get()};
}

Dim SeenKeys::slot_of(const Dim& page) const {
  if (!is_paged(attention_)) return page * keys_per_page;
  Evaluator evaluator(b_, {});
  const Dim pool = attention_->operands[0].dim(-1) / keys_per_page;
  const loop::Value listed = evaluator.value(attention_->operands[4], {page});
  return evaluator.checked_index(*attention_, listed, pool) * keys_per_page;
}

loop::Value SeenKeys::hide(const loop::Value& scores, const Interval& seen,
                           const Dim& first) const {
  const int lanes = scores.type.lanes;
  // In 32 bits, the lanes' numbers fill one register for each of the scores'.
  const auto narrow = [&](const Dim& d) { return b_.convert(b_.index(d), DType::I32); };
  const auto is_before = [&](const Dim& key) {
    return b_.apply(Op::Less, {narrow(b_.lane(lanes)), narrow(max(min(key - first, lanes), 0))});
  };
  const loop::Value never = b_.constant(identity(Op::Max, DType::F32));
  loop::Value x = scores;
  if (form_.before || form_.ragged) x = b_.apply(Op::Select, {is_before(seen.begin), never, x});
  if (form_.after || form_.ragged) x = b_.apply(Op::Select, {is_before(seen.end), x, never});
  return x;
}

}  // namespace trivet
