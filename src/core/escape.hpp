#pragma once

#include <string>
#include <string_view>

/// Paths and the strings in a report are other people's text. These keep it text wherever we show it.
namespace lockstep {

/// One line of valid UTF-8. The bytes of control and formatting characters, and bytes that are not UTF-8,
/// are spelled out as \xNN.
std::string printable(std::string_view text);

/// The same for each line of a message.
std::string printable_lines(std::string_view text);

/// Printable, and literal inside a line or a table cell of Markdown.
std::string markdown_text(std::string_view text);

/// Printable, and literal in an XML element or a double-quoted attribute.
std::string xml_text(std::string_view text);

}  // namespace lockstep
