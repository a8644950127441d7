"""python -m shared_ops.release.deploy -i STUDY -o OUT -m MODELS"""

from shared_ops.release.deploy.command import main

if __name__ == "__main__":
    main()
