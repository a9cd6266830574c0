"""Print the codebooks of GGUF's block types as C++, from the gguf package. The build runs this."""

from collections.abc import Iterable

from gguf import quants


def define(name: str, values: Iterable[float]) -> None:
    numbers = [str(int(value)) for value in values]
    print(f"constexpr std::array<std::int8_t, {len(numbers)}> {name} = {{{', '.join(numbers)}}};")


def main() -> None:
    for name in ["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]:
        block_type = getattr(quants, name)
        block_type.init_grid()
        define(f"k{name.title().replace('_', '')}Grid", block_type.grid.ravel())
    define("kIq4Levels", quants.IQ4_NL.kvalues)
    define("kMxfp4Levels", quants.MXFP4.kvalues)


if __name__ == "__main__":
    main()
