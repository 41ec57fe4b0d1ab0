#include <array>
#include <set>

#include "base/error.h"
#include "records/schema.h"
#include "records/text/csv_number.h"
#include "records/text/from_text.h"
#include "records/text/json_text.h"

namespace treadle::records {
namespace {

constexpr std::array kDecimalMarks = {'.', ','};

bool means_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 9> kWords = {"",     "na", "n/a", "#n/a", "null",
                                                      "none", "-",  "?",   "\\n"};
  cell = trim(cell);
  return cell.size() <= 4 && std::ranges::find(kWords, lower(cell)) != kWords.end();
}

/// A cell that a message can point to.
struct SampleCell {
  std::int64_t line = 0;
  std::string text;

  explicit operator bool() const { return line != 0; }
  void note(std::int64_t at, std::string_view cell) {
    if (line == 0) *this = {at, std::string(cell.substr(0, 40))};
  }
};

/// Sees all of a column's cells, then settles what they are, then writes them.
class CsvColumn {
 public:
  CsvColumn(std::string name, Kind pinned)
      : name_(std::move(name)), pinned_(pinned), may_be_lists_(pinned != Kind::bytes) {}

  const std::string& name() const { return name_; }

  void see(std::string_view cell, std::int64_t line) {
    if (trim(cell).empty()) return;
    if (!not_utf8_ && !is_utf8(cell)) not_utf8_.note(line, {});
    if (may_be_lists_) see_as_list(cell, line);
    if (pinned_ == Kind::bytes) return;
    if (means_missing(cell)) return missing_.note(line, cell);
    std::array<CsvNumber, 2> numbers;
    for (std::size_t n = 0; n < numbers.size(); ++n) {
      numbers[n] = read_csv_number(cell, kDecimalMarks[n]);
      if (!numbers[n].is_number()) misfit_[n].note(line, cell);
      has_real_[n] = has_real_[n] || !numbers[n].is_integer;
    }
    const bool is_number = numbers[0].is_number() || numbers[1].is_number();
    ++(is_number ? numbers_ : words_);
    (is_number ? number_ : word_).note(line, cell);
    if (numbers[0].plain != numbers[1].plain) two_ways_.note(line, cell);
  }

  /// The only decimal mark that suits these cells, if there is just one.
  std::optional<char> shown_decimal() const {
    if (word_ || !misfit_[0] == !misfit_[1]) return std::nullopt;
    return misfit_[0] ? ',' : '.';
  }

  bool has_number_on(std::int64_t line) const { return number_.line == line; }
  bool has_only_word_on(std::int64_t line) const {
    return numbers_ > 0 && words_ == 1 && word_.line == line;
  }

  void settle(const TextSource& source, std::optional<char> usual, char delimiter,
              const Notice& notice) {
    if (word_ && !may_be_lists_ && pinned_ != Kind::none) {
      throw error_on_line(source.path, word_.line,
                          format("'{}' is to hold numbers, but has '{}'", name_, word_.text),
                          "correct that cell, or give the column another --type");
    }
    if (word_ || numbers_ == 0) return settle_as_text(notice);
    const auto given = source.options.decimal;
    if (misfit_[0] && misfit_[1] && !given) {
      throw error_on_line(
          source.path, misfit_[0].line,
          format("'{}' has {} here, but {} on line {}", name_, misfit_[0].text, misfit_[1].text,
                 misfit_[1].line),
          format("use one decimal mark, or keep them as text: --type '{}=string'", name_));
    }
    // Where commas part the cells, a point is a decimal mark unless the file shows otherwise.
    const bool has_point = two_ways_.text.find('.') != std::string::npos;
    if (!usual && (!two_ways_ || (has_point && delimiter != ';'))) usual = '.';
    const auto decimal = given ? given : shown_decimal() ? shown_decimal() : usual;
    if (!decimal) {
      throw error_on_line(source.path, two_ways_.line,
                          format("in '{}', the mark in {} may be decimal, or may group thousands",
                                 name_, two_ways_.text),
                          "name the decimal mark: --decimal . or --decimal ,");
    }
    decimal_ = *decimal;
    if (const auto& misfit = misfit_[decimal_ == ',']) {
      throw error_on_line(
          source.path, misfit.line,
          format("in '{}', {} does not suit the decimal mark '{}'", name_, misfit.text, decimal_));
    }
    if (!given && !shown_decimal() && has_point && decimal_ == ',') {
      notice(
          format("another column has decimal commas, so in '{}' the point in {} (line {}) groups "
                 "thousands; --decimal and --type change that",
                 name_, two_ways_.text, two_ways_.line));
    }
    kind_ = has_real_[decimal_ == ','] ? Kind::floats : Kind::integers;
    if (missing_) {
      notice(format("'{}' holds numbers, so '{}' (line {}) counts as missing", name_, missing_.text,
                    missing_.line));
    }
  }

  /// `kind` is valid once the column is settled. It is `none` if no cell has shown what the column
  /// holds.
  Kind kind() const {
    if (pinned_ != Kind::none) return pinned_;
    if (may_be_lists_) return lists_.kind();
    return word_ || numbers_ > 0 ? kind_ : Kind::none;
  }

  void take_kind(Kind kind) {
    lists_.pin(kind);
    if (!may_be_lists_) kind_ = kind;
  }

  void write(const std::string& cell, CellWriter& writer) const {
    if (kind_ == Kind::bytes ? trim(cell).empty() : means_missing(cell)) return;
    if (may_be_lists_) {
      auto list = parse_json_cell(cell);
      list.name = name_;
      return writer.add(list, lists_);
    }
    writer.add(name_, kind_ == Kind::bytes ? Datum(cell) : number_in(cell), kind_);
  }

 private:
  void see_as_list(std::string_view cell, std::int64_t line) {
    may_be_lists_ = cell.starts_with('[');
    try {
      if (may_be_lists_) lists_.add(parse_json_cell(cell), line);
    } catch (const Unfit&) {
      may_be_lists_ = false;
    }
  }

  void settle_as_text(const Notice& notice) const {
    if (numbers_ >= words_ && word_) {
      notice(format("'{}' is kept as text, since '{}' (line {}) is not a number", name_, word_.text,
                    word_.line));
    }
    if (not_utf8_) {
      notice(format("'{}' is not UTF-8 on line {}, and stays bytes; --encoding would convert it",
                    name_, not_utf8_.line));
    }
  }

  Datum number_in(std::string_view cell) const {
    const auto number = read_csv_number(cell, decimal_);
    const auto integer = parse_number<std::int64_t>(number.plain);
    if (integer) return *integer;
    const auto real = parse_number<double>(number.plain);
    if (real && (kind_ == Kind::floats || !number.is_integer)) return *real;
    throw Unfit(format("in '{}', {} does not fit in {}", name_, cell,
                       kind_ == Kind::floats ? "float32" : "int64"),
                format("keep the column as text: --type '{}=string'", name_));
  }

  std::string name_;
  Kind pinned_;
  bool may_be_lists_;
  KindChooser lists_;
  std::int64_t numbers_ = 0, words_ = 0;
  std::array<SampleCell, 2> misfit_;  ///< for each decimal mark
  std::array<bool, 2> has_real_{};    ///< for each decimal mark
  SampleCell number_, word_, missing_, two_ways_, not_utf8_;
  Kind kind_ = Kind::bytes;
  char decimal_ = '.';
};

std::vector<CsvColumn> columns_of(const CsvRows& rows, const TextSource& source) {
  auto pinned = source.options.kinds;
  for (const auto& [name, kind] : pinned) {
    if (std::ranges::count(rows.names(), name) > 0) continue;
    throw bad_request(format("{} has no column '{}'", source.path, name),
                      format("its columns are: {}", join(rows.names(), ", ")));
  }
  std::vector<CsvColumn> columns;
  for (const auto& name : rows.names()) columns.emplace_back(name, pinned[name]);
  return columns;
}

std::set<char> shown_decimals(const std::vector<CsvColumn>& columns) {
  std::set<char> marks;
  for (const auto& column : columns) {
    if (const auto shown = column.shown_decimal()) marks.insert(*shown);
  }
  return marks;
}

/// Units, or a header's second row, would turn every column of numbers into text.
void refuse_second_header(const TextSource& source, const std::vector<CsvColumn>& columns,
                          std::int64_t line) {
  const auto has_number = [&](const auto& column) { return column.has_number_on(line); };
  const auto has_only_word = [&](const auto& column) { return column.has_only_word_on(line); };
  if (std::ranges::any_of(columns, has_number) || std::ranges::none_of(columns, has_only_word)) {
    return;
  }
  throw error_on_line(source.path, line,
                      "it has words where later rows have numbers, like units or a second header",
                      format("remove it, make it the header with --header-line {}, or keep those "
                             "columns as text with --type COLUMN=string",
                             line));
}

void refuse_totals(const TextSource& source, const CsvRows& rows, const Strings& last,
                   std::int64_t line) {
  const auto label = last.empty() ? "" : lower(trim(last[0]));
  const Strings labels = {"total", "total:", "totals", "grand total", "sum"};
  const auto& name = rows.names()[0];
  if (std::ranges::count(labels, label) > 0 && !source.options.kinds.contains(name)) {
    throw error_on_line(source.path, line, "the last row looks like totals, and not like data",
                        format("remove it, or keep it with --type '{}=string'", name));
  }
}

struct SurveyedFile {
  std::vector<CsvColumn> columns;
  char delimiter = ',';
};

/// Adds the file's rows to `total`.
SurveyedFile survey_file(const TextSource& source, const Notice& notice, std::int64_t& total) {
  CsvRows survey(source.open(), source.path, source.options);
  if (const auto line = survey.line_below_title()) {
    notice(format("line {} is taken as the header, and what is above it as a title", line));
  }
  auto columns = columns_of(survey, source);
  Strings cells, last;
  std::int64_t first_line = 0, last_line = 0;
  while (survey.next(cells)) {
    for (std::size_t n = 0; n < cells.size(); ++n) columns[n].see(cells[n], survey.line());
    if (first_line == 0) first_line = survey.line();
    last_line = survey.line();
    last.swap(cells);
    ++total;
  }
  refuse_second_header(source, columns, first_line);
  refuse_totals(source, survey, last, last_line);
  return {std::move(columns), survey.delimiter()};
}

/// Text outranks floats, and floats outrank integers.
void agree_on_kinds(std::vector<SurveyedFile>& files, const Notice& notice) {
  std::map<std::string, std::set<Kind>> seen;
  for (const auto& file : files) {
    for (const auto& column : file.columns) {
      if (column.kind() != Kind::none) seen[column.name()].insert(column.kind());
    }
  }
  for (const auto& [name, kinds] : seen) {
    if (kinds.size() == 1 || !kinds.contains(Kind::bytes)) continue;
    notice(format("'{}' holds text in some of the files, and so is kept as text in all", name));
  }
  for (auto& file : files) {
    for (auto& column : file.columns) {
      const auto& kinds = seen[column.name()];
      if (!kinds.empty()) column.take_kind(*kinds.begin());
    }
  }
}

}  // namespace

void csv_to_records(const std::vector<TextSource>& sources, const Notice& notice,
                    const RecordSink& sink) {
  const auto notice_of = [&](const TextSource& source) -> Notice {
    return [&notice, prefix = sources.size() > 1 ? source.path + ": " : ""](
               const std::string& text) { notice(prefix + text); };
  };
  std::vector<SurveyedFile> files;
  files.reserve(sources.size());
  std::int64_t total = 0;
  for (const auto& source : sources) files.push_back(survey_file(source, notice_of(source), total));
  std::set<char> all_marks;
  for (const auto& file : files) all_marks.merge(shown_decimals(file.columns));
  for (std::size_t file = 0; file < files.size(); ++file) {
    const auto own_marks = shown_decimals(files[file].columns);
    const auto& marks = own_marks.empty() ? all_marks : own_marks;
    const auto usual = marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;
    for (auto& column : files[file].columns) {
      column.settle(sources[file], usual, files[file].delimiter, notice_of(sources[file]));
    }
  }
  agree_on_kinds(files, notice);

  CellWriter writer(notice);
  Strings cells;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const auto& source = sources[file];
    for (CsvRows rows(source.open(), source.path, source.options); rows.next(cells);) {
      try {
        for (std::size_t n = 0; n < cells.size(); ++n)
          files[file].columns.at(n).write(cells[n], writer);
      } catch (const Unfit& unfit) {
        throw error_on_line(source.path, rows.line(), unfit.what(), unfit.hint);
      }
      sink(writer.finish(), total);
    }
  }
}

}  // namespace treadle::records
