def test_pytorch_is_not_imported_and_still_can_be(script, tmp_path):
    (tmp_path / "torch.py").write_text("")
    code = f"""
        import atexit
        sys.path.insert(0, {str(tmp_path)!r})
        from kernelbay_vulkan.importing import import_slangpy
        before = atexit.register, list(sys.meta_path)
        import_slangpy()
        assert "slangpy" in sys.modules and "torch" not in sys.modules
        assert before == (atexit.register, sys.meta_path)
        import torch
    """
    assert script(code).stderr == ""


def test_a_process_ends_cleanly_after_a_fork_a_reopening_and_work_at_exit(script):
    code = """
        import atexit, gc, signal
        gc.disable()  # so the child inherits the closed device as garbage
        atexit.register(lambda: child and print((x + x).numpy()))
        kb.zeros(1, device="vulkan").device.close()
        x = kb.asarray([1, 2], device="vulkan")
        x += x
        if not (child := os.fork()):
            signal.alarm(120)
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        x += x
    """
    result = script(code)
    assert (result.stdout, result.stderr) == ("3\n[ 8 16]\n", "")
