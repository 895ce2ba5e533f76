#include "format/v1/table.h"

namespace trivet::wire::v1 {
namespace {

struct Row {
  std::string target;
  std::string architecture;
  Strings features;
  Section program;
  Section code;
  Section weights;
  auto fields() { return std::tie(target, architecture, features, program, code, weights); }
};

}  // namespace

Table read_table(std::span<const std::byte> section) {
  Table table;
  for (const Row& row : decode<std::vector<Row>>(section)) {
    Variant& variant = table.variants.emplace_back(
        Variant{std::string(main_entry), row.target, row.architecture, row.features});
    variant.sections.emplace(tag::program, row.program);
    variant.sections.emplace(tag::code, row.code);
    variant.sections.emplace(tag::weights, row.weights);
  }
  return table;
}

}  // namespace trivet::wire::v1
