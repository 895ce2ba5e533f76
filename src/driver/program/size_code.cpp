#include "driver/program/size_code.h"

namespace trivet {
namespace {

static_assert(max_size == max_symbol_value);

SizeOp op_of(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::Div: return SizeOp::Div;
    case Atom::Kind::Mod: return SizeOp::Mod;
    case Atom::Kind::Min: return SizeOp::Min;
    case Atom::Kind::Max: return SizeOp::Max;
    case Atom::Kind::Size: fail("the size {} is not in the shape of any input", quote(atom.name));
    default: bug("a loop's variable has escaped into a size");
  }
}

}  // namespace

SizeCode::SizeCode(Program& program, const Graph& graph) : program_(program) {
  for (const auto& [name, value] : graph.inputs()) {
    for (const Dim& size : value.shape()) {
      if (size.is_constant() || known_.contains(size)) continue;
      require(size.atom() != nullptr && size.atom()->is_leaf(),
              "input {} has the size {}, which is neither a number nor a name", quote(name), size);
      known_[size] = slot({0, size.atom()->name});
    }
  }
  program.symbol_count = program.sizes.size();
}

SizeRegister SizeCode::slot(SizeSlot initial) {
  program_.sizes.push_back(std::move(initial));
  return program_.sizes.size() - 1;
}

SizeRegister SizeCode::compute(SizeOp op, SizeRegister left, SizeRegister right) {
  const SizeRegister result = slot({});
  program_.instructions.emplace_back(ComputeSize{op, result, left, right});
  return result;
}

void SizeCode::enforce(const SizeCheck& check) {
  const auto& [rule, source] = check;
  CheckSize made{(*this)(rule.condition), to_text(source), rule.rule, (*this)(rule.values)};
  program_.instructions.emplace_back(std::move(made));
}

void SizeCode::copy(SizeRegister to, SizeRegister from) {
  program_.instructions.emplace_back(ComputeSize{SizeOp::Add, to, from, (*this)(0)});
}

void SizeCode::define(const Dim& symbol, SizeRegister where) {
  require(known_.emplace(symbol, where).second, "the size {} is defined twice", symbol);
}

void SizeCode::in_region(const std::function<void()>& emit) {
  auto outside = known_;
  emit();
  known_ = std::move(outside);
}

SizeRegister SizeCode::operator()(const Dim& d) {
  if (const auto found = known_.find(d); found != known_.end()) return found->second;
  const SizeRegister made = lower(d);
  return known_[d] = made;
}

std::vector<SizeRegister> SizeCode::operator()(const Dims& dims) {
  std::vector<SizeRegister> registers;
  for (const Dim& d : dims) registers.push_back((*this)(d));
  return registers;
}

SizeRegister SizeCode::lower(const Dim& d) {
  if (d.is_constant()) return slot({d.value()});
  const auto binary = [&](SizeOp op, const Dim& left, const Dim& right) {
    const SizeRegister first = (*this)(left);
    return compute(op, first, (*this)(right));
  };
  if (const Atom* atom = d.atom()) {
    return atom->is_abbreviation() ? (*this)(atom->left)
                                   : binary(op_of(*atom), atom->left, atom->right);
  }
  Term last = d.terms().back();
  const Dim rest = d - Dim({last}, 0);
  if (rest != 0) return binary(SizeOp::Add, rest, Dim({last}, 0));
  const Dim factor(last.factors.back());
  last.factors.pop_back();
  return binary(SizeOp::Mul, Dim({last}, 0), factor);
}

}  // namespace trivet
