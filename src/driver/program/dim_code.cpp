#include "driver/program/dim_code.h"

#include "ir/graph/states.h"

namespace trivet {
namespace {

static_assert(max_dim == max_symbol_value);

DimOp op_of(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::Div: return DimOp::Div;
    case Atom::Kind::Mod: return DimOp::Mod;
    case Atom::Kind::Min: return DimOp::Min;
    case Atom::Kind::Max: return DimOp::Max;
    case Atom::Kind::Symbol: fail("the size {} is not in the shape of any input", quote(atom.name));
    default: bug("a loop's variable has escaped into a size");
  }
}

}  // namespace

DimCode::DimCode(Program& program, const Graph& graph) : program_(program) {
  for (const bool of_states : {false, true}) {
    for (const auto& [name, value] : graph.inputs()) {
      if (is_state_input(graph, name) != of_states) continue;
      for (const Dim& size : value.shape()) {
        if (size.is_constant() || known_.contains(size)) continue;
        require(size.atom() != nullptr && size.atom()->is_leaf(),
                "input {} has the size {}, which is neither a number nor a name", quote(name),
                size);
        known_[size] = slot({0, size.atom()->name});
      }
    }
  }
  program.symbol_count = program.sizes.size();
}

DimRegister DimCode::slot(DimSlot initial) {
  program_.sizes.push_back(std::move(initial));
  return program_.sizes.size() - 1;
}

DimRegister DimCode::compute(DimOp op, DimRegister left, DimRegister right) {
  const DimRegister result = slot({});
  program_.instructions.emplace_back(ComputeDim{op, result, left, right});
  return result;
}

void DimCode::enforce(const DimCheck& check) {
  const auto& [rule, source] = check;
  CheckDim made{(*this)(rule.condition), to_text(source), rule.rule, (*this)(rule.values)};
  program_.instructions.emplace_back(std::move(made));
}

void DimCode::copy(DimRegister to, DimRegister from) {
  program_.instructions.emplace_back(ComputeDim{DimOp::Add, to, from, (*this)(0)});
}

void DimCode::define(const Dim& symbol, DimRegister where) {
  require(known_.emplace(symbol, where).second, "the size {} is defined twice", symbol);
}

void DimCode::in_region(const std::function<void()>& emit) {
  auto outside = known_;
  emit();
  known_ = std::move(outside);
}

DimRegister DimCode::operator()(const Dim& d) {
  if (const auto found = known_.find(d); found != known_.end()) return found->second;
  const DimRegister made = lower(d);
  return known_[d] = made;
}

std::vector<DimRegister> DimCode::operator()(const Dims& dims) {
  std::vector<DimRegister> registers;
  for (const Dim& d : dims) registers.push_back((*this)(d));
  return registers;
}

DimRegister DimCode::lower(const Dim& d) {
  if (d.is_constant()) return slot({d.value()});
  const auto binary = [&](DimOp op, const Dim& left, const Dim& right) {
    const DimRegister first = (*this)(left);
    return compute(op, first, (*this)(right));
  };
  if (const Atom* atom = d.atom()) {
    return atom->is_abbreviation() ? (*this)(atom->left)
                                   : binary(op_of(*atom), atom->left, atom->right);
  }
  Term last = d.terms().back();
  const Dim rest = d - Dim({last}, 0);
  if (rest != 0) return binary(DimOp::Add, rest, Dim({last}, 0));
  const Dim factor(last.factors.back());
  last.factors.pop_back();
  return binary(DimOp::Mul, Dim({last}, 0), factor);
}

}  // namespace trivet
