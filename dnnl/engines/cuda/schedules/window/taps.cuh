// The taps of a window along one axis. ir/windows.py defines a window and a tap's phase.
#pragma once
#include "include/indexing.cuh"

constexpr int DYNAMIC = -1;  // in place of a constant: the value is a launch parameter

// A tap outside the source is not loaded, or repeats the edge, or there is no such tap.
enum Edge { FILLED, CLAMPED, INSIDE };
// Which phases have a tap: all that are tried, those in the window, only the multiples of a
// dilation there, or only the one that f32 arithmetic picks.
enum Sieve { EVERY, IN_WINDOW, DILATED, BY_F32 };

// A thread takes a strip of ROWS neighbouring results, which share the loads of TAPS taps.
//
// Where the geometry and the first tap's PHASE are constants, so is all that a tap does to each
// result of the strip: whether it counts, its weight and its number.
template <int ROWS_, int TAPS_, int UP, int DOWN, int WIDTH, int PHASE, Edge EDGE, Sieve SIEVE,
          bool TRIANGULAR, bool TRANSPOSED>
struct alignas(8) Window {
    static constexpr int ROWS = ROWS_, TAPS = TAPS_;
    static constexpr bool EXISTS = true, IS_WEIGHTED = TRIANGULAR, IS_CLAMPED = EDGE == CLAMPED;
    // Tap 0 is then the one at or before the result's coordinate, and tap 1 the one after.
    static constexpr bool IS_LERP = TRIANGULAR && !TRANSPOSED && ROWS == 1 && TAPS == 2;
    FastDivmod strips, any_up, dilation;
    Offset source, result, any_down, any_width, any_step;
    Offset bias, shift;  // the padding, as a dividend that is never negative and a correction
    f32 f32_shift, f32_scale, slope;

    // The taps of a strip are `first + t * step()`, for t below `count`.
    struct Strip { Offset start, first, phase, count; };

    DEVICE Offset up() const { return UP == DYNAMIC ? Offset(any_up.value) : UP; }
    DEVICE Offset down() const { return DOWN == DYNAMIC ? any_down : DOWN; }
    DEVICE Offset width() const { return WIDTH == DYNAMIC ? any_width : WIDTH; }
    DEVICE Offset step() const { return SIEVE == DILATED ? any_step : 1; }
    DEVICE Offset over_up(Index n) const { return UP == DYNAMIC ? any_up.quotient(n) : n / up(); }
    DEVICE Offset over_dilation(Index n) const {
        return SIEVE == DILATED ? dilation.quotient(n) : n;
    }

    // How many steps cover a distance.
    DEVICE Offset steps(Offset distance) const {
        distance = larger(distance, Offset(0));
        return step() == 1 ? distance : over_dilation(distance + step() - 1);
    }

    DEVICE Strip strip_at(Offset start) const {
        const Offset scaled = start * down() + bias, quotient = over_up(scaled);
        const Offset phase = PHASE == DYNAMIC ? (quotient + 1) * up() - 1 - scaled : PHASE;
        Strip strip = {start, quotient - shift, phase, TAPS};
        if constexpr (TAPS == DYNAMIC) {  // a loop passes over the padding
            const Offset span = over_up((ROWS - 1) * down() + width() - phase + up() - 1);
            const Offset skipped = steps(-strip.first);
            strip.count = steps(smaller(span, source - strip.first)) - skipped;
            strip.first += skipped * step();
            strip.phase += skipped * step() * up();
        }
        return strip;
    }

    // Moves on to the next result, where `down` is at most `up`. Says whether the taps moved too.
    DEVICE bool advance(Strip& strip) const {
        const bool moves = strip.phase < down();
        strip = {strip.start + 1, strip.first + moves, strip.phase - down() + moves * up(), TAPS};
        return moves;
    }

    DEVICE Offset index(const Strip& strip, Offset t) const {
        const Offset index = strip.first + t * step();
        return IS_CLAMPED ? larger(smaller(index, source - 1), Offset(0)) : index;
    }
    DEVICE Offset phase(const Strip& strip, Offset t, int row) const {
        return strip.phase + t * step() * up() - row * down();
    }

    DEVICE bool is_inside(const Strip& strip, Offset t) const {
        return EDGE != FILLED || TAPS == DYNAMIC || Index(index(strip, t)) < Index(source);
    }
    DEVICE bool is_loaded(const Strip& strip, Offset t) const {
        return is_inside(strip, t) & (ROWS > 1 || is_tap(strip, t, 0));
    }
    // Whether a loaded tap counts for a result, and whether it is known to be that one's first.
    DEVICE bool feeds(const Strip& strip, Offset t, int row) const {
        return ROWS == 1 || is_tap(strip, t, row);
    }
    DEVICE bool opens(const Strip& strip, Offset t, int row) const {
        return TAPS != DYNAMIC && (ROWS == 1 ? t == 0 : phase(strip, t, row) < up());
    }

    DEVICE bool is_tap(const Strip& strip, Offset t, int row) const {
        const Index at = phase(strip, t, row);
        bool is_tap = SIEVE == EVERY || (IS_LERP && t == 0) || at < Index(width());
        if constexpr (SIEVE == DILATED && UP != 1) is_tap &= dilation.remainder(at) == 0;
        if constexpr (SIEVE == BY_F32) {
            const Offset o = TRANSPOSED ? index(strip, t) : strip.start + row;
            const Offset i = TRANSPOSED ? strip.start + row : index(strip, t);
            const Offset last = (TRANSPOSED ? result : source) - 1;
            is_tap &= smaller(Offset((f32(o) + f32_shift) * f32_scale), last) == i;
        }
        return is_tap;
    }

    template <class T> DEVICE T weight(const Strip& strip, Offset t, int row) const {
        if constexpr (!TRIANGULAR) return 1;
        const Offset from_middle = phase(strip, t, row) - width() / 2;
        const T fall = WIDTH == DYNAMIC && IS_SAME<T, f32> ? T(slope) : T(2) / (width() + 1);
        if constexpr (TRANSPOSED) {
            const bool takes_all = is_edge(strip.start + row, result, -from_middle);
            return takes_all ? 1 : 1 - fabs(T(from_middle)) * fall;
        }
        // A result's two weights add up to exactly 1.
        const bool is_second = IS_LERP ? t == 1 : from_middle > 0;
        const T first = 1 - T(is_second * up() - from_middle) * fall;
        const bool takes_all = EDGE == FILLED && is_edge(index(strip, t), source, from_middle);
        return takes_all ? 1 : is_second ? 1 - first : first;
    }
    // Whether an index, so far `ahead` of a coordinate, also stands for one outside the source.
    static DEVICE bool is_edge(Offset index, Offset extent, Offset ahead) {
        return (index == 0 & ahead > 0) | (index == extent - 1 & ahead < 0);
    }

    // A tap's digit, in the base `size()`, of its number in the whole window. Padding before the
    // source has the digit of the first real tap, so that it can win no tie.
    DEVICE int size() const { return over_dilation(width() - 1) + 1; }
    DEVICE int digit(const Strip& strip, Offset t, int row) const {
        const Offset at = phase(strip, t, row);
        if constexpr (TRANSPOSED) return over_dilation(width() - 1 - at);
        else return larger<int>(over_dilation(at), first_digit(strip, row));
    }
    DEVICE int first_digit(const Strip& strip, int row) const {
        return EDGE == INSIDE ? 0 : steps(shift - (strip.start + row) * down());
    }
};

// An axis that the problem lacks.
struct alignas(8) NoWindow {
    static constexpr int ROWS = 1, TAPS = 1;
    static constexpr bool EXISTS = false, IS_WEIGHTED = false, IS_CLAMPED = false;
    struct Strip { Offset first; };

    DEVICE Strip strip_at(Offset) const { return {0}; }
    DEVICE Offset step() const { return 1; }
    DEVICE Offset index(Strip, Offset) const { return 0; }
    DEVICE bool is_loaded(Strip, Offset) const { return true; }
    DEVICE bool feeds(Strip, Offset, int) const { return true; }
    DEVICE bool opens(Strip, Offset, int) const { return true; }
    template <class T> DEVICE T weight(Strip, Offset, int) const { return 1; }
    DEVICE int size() const { return 1; }
    DEVICE int digit(Strip, Offset, int) const { return 0; }
    DEVICE int first_digit(Strip, int) const { return 0; }
};

// Calls visit(t) for each tap. A loop of unknown length has UNROLL of them in flight.
template <class Axis, int UNROLL, class Visit>
DEVICE void for_each_tap(const typename Axis::Strip& strip, const Visit& visit) {
    if constexpr (Axis::TAPS == DYNAMIC) {
        _Pragma("unroll UNROLL") for (Offset t = 0; t < strip.count; ++t) visit(t);
    } else {
        PRAGMA_UNROLL for (int t = 0; t < Axis::TAPS; ++t) visit(t);
    }
}
