// The maths functions on T, which is an OpenCL vector of floats. OpenCL C has nearly all of them.

#define OWN(name) KB_FUNCTION T JOIN(name##_, SUFFIX)(T a) { return name(a); }
OWN(asin) OWN(acos) OWN(atan) OWN(sinh) OWN(cosh) OWN(asinh) OWN(acosh) OWN(atanh)
OWN(expm1) OWN(log1p) OWN(log2) OWN(log10) OWN(erf)
#undef OWN

KB_FUNCTION T F(atan2)(T a, T b) { return atan2(a, b); }
KB_FUNCTION T F(hypot)(T a, T b) { return isinf(a) | isinf(b) ? (T)INFINITY : hypot(a, b); }

// Huge lanes go apart, as for the sine in ../real.h.
KB_FUNCTION T F(tan)(T a)
{
    const T modest = fabs(a) < (T)1e6f ? a : (T)0, value = tan(modest);
    return all(modest == a) ? value : (modest == a ? value : tan(a));
}

KB_FUNCTION T F(logaddexp)(T a, T b)
{
    const T gap = a == b ? (T)0 : fabs(a - b);  // infinities may be equal
    return (a > b ? a : b) + log1p(exp(-gap));
}
