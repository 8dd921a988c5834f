// The maths functions on the integer type T.

// With a negative exponent, only 1 and -1 don't truncate to 0.
KB_FUNCTION T F(pow)(T a, T b)
{
    const int negative = b != 0 && !(b > 0);  // compilers warn of `b < 0` for an unsigned type
    U result = negative && a != 1 && a != (T)-1 ? 0 : 1, square = (U)a;
    for (U bits = negative ? (U)b & 1 : (U)b; bits != 0; bits >>= 1, square *= square) {
        if ((bits & 1) != 0) result *= square;
    }
    return (T)result;
}
