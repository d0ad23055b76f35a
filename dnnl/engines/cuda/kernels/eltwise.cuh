// The eltwise algorithms, for the primitive and the post-op, each beside its gradient.
//
// `Name` takes (x, alpha, beta). `NameDiff` takes (dy, x, alpha, beta), and `NameFromDst` the same
// with y for x. Where a function is constant, its gradient is 0 whatever dy holds.
#pragma once
#include "functions.cuh"
#include "special.cuh"

#define GRADIENT(x) FUNCTION of(M dy, M x, M alpha, M beta)

// x * gate, where a closed gate gives zero even for an infinite x.
template <class M> DEVICE M gated(M x, M gate) { return gate == 0 ? copysign(M(0), x) : x * gate; }

struct Relu {
    FUNCTION of(M x, M alpha, M) { return alpha == 0 ? Max::of(x, M(0)) : Prelu::of(x, alpha); }
};
struct ReluDiff { GRADIENT(x) { return x > 0 ? dy : alpha == 0 ? M(0) : dy * alpha; } };
using ReluFromDst = ReluDiff;

struct Tanh { FUNCTION of(M x, M, M) { return tanh(x); } };
struct TanhDiff { GRADIENT(x) { return dy * (4 * Sigmoid<M>(2 * x).slope()); } };
struct TanhFromDst { GRADIENT(y) { return dy * ((1 - y) * (1 + y)); } };

struct Elu { FUNCTION of(M x, M alpha, M) { return x > 0 ? x : alpha * expm1(x); } };
struct EluDiff { GRADIENT(x) { return x > 0 ? dy : dy * (alpha * exp(x)); } };
struct EluFromDst { GRADIENT(y) { return y > 0 ? dy : dy * (y + alpha); } };

struct Square { FUNCTION of(M x, M, M) { return x * x; } };
struct SquareDiff { GRADIENT(x) { return dy * (2 * x); } };

struct Abs { FUNCTION of(M x, M, M) { return fabs(x); } };
struct AbsDiff { GRADIENT(x) { return x > 0 ? dy : x < 0 ? -dy : fabs(x); } };

struct Sqrt { FUNCTION of(M x, M, M) { return sqrt(x); } };
struct Rsqrt {
    FUNCTION of(M x, M, M) {
        if constexpr (IS_SAME<M, f32>) return __frsqrt_rn(x);
        else return 1 / sqrt(x);
    }
};
struct QuickRsqrt { FUNCTION of(M x, M, M) { return rsqrt(x); } };  // within 2 ulps
struct SqrtDiff { GRADIENT(x) { return dy / (2 * sqrt(x)); } };
struct SqrtFromDst { GRADIENT(y) { return dy / (2 * y); } };

struct Linear { FUNCTION of(M x, M alpha, M beta) { return alpha * x + beta; } };
struct LinearDiff { GRADIENT(x) { return dy * alpha; } };

struct SoftRelu {
    FUNCTION of(M x, M alpha, M) {
        return (Max::of(alpha * x, M(0)) + log1p(exp(-fabs(alpha * x)))) * (1 / alpha);
    }
};
struct SoftReluDiff { GRADIENT(x) { return dy * Sigmoid<M>(alpha * x).value(); } };

struct Logistic { FUNCTION of(M x, M, M) { return Sigmoid<M>(x).value(); } };
struct LogisticDiff { GRADIENT(x) { return dy * Sigmoid<M>(x).slope(); } };
struct LogisticFromDst { GRADIENT(y) { return dy * (y * (1 - y)); } };

struct Exp { FUNCTION of(M x, M, M) { return exp(x); } };
struct QuickExp { FUNCTION of(M x, M, M) { return quick_exp(x); } };
struct ExpDiff { GRADIENT(x) { return dy * exp(x); } };
struct ExpFromDst { GRADIENT(y) { return dy * y; } };

struct Swish { FUNCTION of(M x, M alpha, M) { return gated(x, Sigmoid<M>(alpha * x).value()); } };
struct SwishDiff {
    GRADIENT(x) {
        const Sigmoid<M> gate(alpha * x);
        return dy * (gate.value() + gated(alpha * x, gate.slope()));
    }
};

struct Log { FUNCTION of(M x, M, M) { return log(x); } };
struct LogDiff { GRADIENT(x) { return dy / x; } };

struct Clip { FUNCTION of(M x, M alpha, M beta) { return Min::of(Max::of(x, alpha), beta); } };
struct ClipDiff { GRADIENT(x) { return alpha < x && x <= beta ? dy : M(0); } };
using ClipV2 = Clip;
struct ClipV2Diff { GRADIENT(x) { return alpha < x && x < beta ? dy : M(0); } };
using ClipV2FromDst = ClipV2Diff;

struct Pow { FUNCTION of(M x, M alpha, M beta) { return alpha * pow(x, beta); } };
struct PowDiff {
    GRADIENT(x) { return beta == 0 ? M(0) : dy * (alpha * beta * pow(x, beta - 1)); }
};

struct Round { FUNCTION of(M x, M, M) { return rint(x); } };
struct RoundDiff { GRADIENT(x) { return 0; } };

// With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2).
template <class M> struct MishGate {
    static constexpr int OPEN = 24;  // from here on, the gate rounds to 1 even in f64
    M e, n, share;
    DEVICE MishGate(M x) : e(exp(Min::of(x, M(OPEN)))), n(e * (e + 2)), share(reciprocal(n + 2)) {}
    DEVICE M value() const { return n > 1 ? 1 - 2 * share : n * share; }
    DEVICE M slope() const { return 4 * (e * share) * ((e + 1) * share); }
};
struct Mish { FUNCTION of(M x, M, M) { return gated(x, MishGate<M>(x).value()); } };
struct MishDiff {
    GRADIENT(x) {
        const MishGate<M> gate(x);
        return dy * (gate.value() + gated(Min::of(x, M(gate.OPEN)), gate.slope()));
    }
};

struct Hardsigmoid {
    FUNCTION of(M x, M alpha, M beta) { return Clip::of(alpha * x + beta, M(0), M(1)); }
};
struct HardsigmoidDiff {
    GRADIENT(x) {
        const M gate = alpha * x + beta;
        return gate <= 0 || gate >= 1 ? M(0) : dy * alpha;
    }
};

struct Hardswish {
    FUNCTION of(M x, M alpha, M beta) { return gated(x, Hardsigmoid::of(x, alpha, beta)); }
};
struct HardswishDiff {
    GRADIENT(x) {
        const M gate = alpha * x + beta;
        return gate <= 0 ? M(0) : gate >= 1 ? dy : dy * (gate + alpha * x);
    }
};

struct GeluErf {
    FUNCTION of(M x, M, M) {
        const M tail = Normal<M>(fabs(x)).tail();
        return Max::of(x, M(-Normal<M>::END)) * (x > 0 ? 1 - tail : tail);
    }
};
struct GeluErfDiff {
    GRADIENT(x) {
        const M distance = Min::of(fabs(x), M(Normal<M>::END));
        const Normal<M> normal(distance);
        const M below = normal.tail() - distance * normal.density();
        return dy * (x > 0 ? 1 - below : below);
    }
};

// (1 + tanh(u)) / 2 is the sigmoid of 2u, which keeps its digits for negative u. With `cubes` of 3
// this is not 2u but x times its derivative.
template <class M> DEVICE M gelu_logit(M x, int cubes = 1) {
    return x * (M(1.5957691216057307) + M(cubes * 1.5957691216057307 * 0.044715) * (x * x));
}
struct GeluTanh { FUNCTION of(M x, M, M) { return gated(x, Sigmoid<M>(gelu_logit(x)).value()); } };
struct GeluTanhDiff {
    GRADIENT(x) {
        const Sigmoid<M> gate(gelu_logit(x));
        return dy * (gate.value() + gated(gelu_logit(x, 3), gate.slope()));
    }
};
